"""shotfit predict"""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from shotfit.cli import flags
from shotfit.cli.output import complain, finish
from shotfit.defaults import MIN_CONFIDENCE
from shotfit.errors import ShotfitError


def run(
    model: flags.Model,
    inputs: Annotated[
        list[str], Argument(metavar="INPUT...", help="Images, and folders to search at any depth.")
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="A .csv or .jsonl file; by default, print."),
    ] = None,
    classes: flags.Choices = None,
    top: Annotated[int, Option(metavar="K", min=1, help="Labels to give for each image.")] = 1,
    min_confidence: flags.MinConfidence = MIN_CONFIDENCE,
    resume: Annotated[bool, Option("--resume", help="Add what the output still lacks.")] = False,
    adapt: flags.Adapt = None,
    settings: flags.Settings = None,
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keeps an online adaptation between runs.")
    ] = None,
    shuffle: Annotated[bool, Option("--shuffle", help="Take images in a seeded order.")] = False,
    seed: flags.Seed = 0,
    backbone: flags.BackboneCopy = None,
    encoding: flags.Encoding = "utf-8",
    device: flags.Device = None,
    precision: flags.Precision = "auto",
    no_cache: flags.NoCache = False,
) -> None:
    """Label images."""
    from shotfit.data.row_writer import open_rows
    from shotfit.data.sources import find_images

    for path in filter(None, (output, state)):
        flags.check_output(path)
    images = find_images(inputs)

    from shotfit.storage import identity
    from shotfit.stream import Stream, shuffled

    adaptation = flags.open_adaptation(adapt, settings)
    scope = adaptation.scope if adaptation else "image"
    if state and scope != "online":
        raise ShotfitError("--state needs an online adaptation: dynaprompt, tda or online tpt.")
    if resume and scope != "image":
        raise ShotfitError(
            f"With {adapt} an image's label depends on the others, so --resume would not give the "
            "rows of an unbroken run. Run it again without --resume."
        )
    predictor = flags.open_model(model, classes, encoding, backbone, device, precision)
    saved = state if state and state.exists() else None
    stream = Stream(predictor, adaptation, state=saved, cache=not no_cache, progress=True)

    made_by = identity(predictor, min_confidence, adaptation)
    top = min(top, len(predictor.classes))
    statuses: Counter[str] = Counter()
    with open_rows(output, model=made_by, top=top, resume=resume) as writer:
        waiting = [image for image in images if image not in writer.done]
        order = shuffled(waiting, seed) if shuffle else waiting
        for row in stream.label(order, top=top, min_confidence=min_confidence):
            writer.write(row)
            statuses[row.status] += 1
            if row.status == "error":
                complain(f"Warning: Cannot read {row.path}: {row.error}")
    if state:
        stream.save(state)
    if output:
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        print(f"Wrote {output}: {counts or 'no new images'}.")
    finish(statuses["error"])
