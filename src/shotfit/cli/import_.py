"""shotfit import"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.steps import print_next


def run(
    checkpoint: Annotated[
        Path, Argument(metavar="CHECKPOINT", help="A file such as model.pth.tar-50.")
    ],
    classes: Annotated[
        Path, Option(metavar="FILE", help="The classes; in training order if class-specific.")
    ],
    backbone: flags.Backbone,
    output: flags.Output,
    method: Annotated[
        str | None, Option(metavar="NAME", help="Which method made it, where files look alike.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="What the file cannot show: position=middle or front, or init=WORDS.",
        ),
    ] = None,
    encoding: flags.Encoding = None,
    device: flags.Device = None,
    precision: flags.Precision = "auto",
) -> None:
    """Convert a checkpoint saved by the code of the papers' authors."""
    from shotfit.backbones import load_backbone
    from shotfit.datasets.classes import read_classes
    from shotfit.fitting.importing import convert, read_checkpoint
    from shotfit.outputs import check_output
    from shotfit.saving import models

    check_output(output, checkpoint, classes)
    known, tensors = read_classes(classes, encoding), read_checkpoint(checkpoint)
    opened = load_backbone(backbone, device=device, precision=precision)
    predictor = convert(checkpoint, tensors, opened, known, method, settings or [])
    models.save(predictor, output)
    print(f"Saved {output}: {predictor.method.name}, {len(known)} classes.")
    if assumed := predictor.training["assumed"]:
        print(assumed)
    print_next({"score it on labelled images": ["evaluate", output, "DATA"]})
