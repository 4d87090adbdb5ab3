"""shotfit export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from shotfit.cli import flags
from shotfit.common.errors import ShotfitError, unknown

_PRECISIONS = ("fp32", "int8")


def run(
    model: flags.Model,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The .onnx file to write.")
    ],
    classes: flags.Choices = None,
    backbone: flags.BackboneCopy = None,
    encoding: flags.Encoding = None,
    precision: Annotated[
        str, Option(metavar="fp32|int8", help="int8 is a third of the size, and faster on a CPU.")
    ] = "fp32",
) -> None:
    """Write a model as an ONNX file, which runs without shotfit."""
    from shotfit.outputs import check_output

    if output.suffix.lower() != ".onnx":
        raise ShotfitError(f"Cannot export to {output}. End its name in .onnx.")
    if precision not in _PRECISIONS:
        raise unknown("precision for export", precision, _PRECISIONS)
    check_output(output, model, classes)

    from shotfit.export import export
    from shotfit.saving import models

    opened = models.load(model, backbone, "cpu", "fp32").backbone
    chosen = opened.in_int8() if precision == "int8" else opened
    predictor = flags.open_model(model, classes, encoding, chosen, "cpu", precision)
    export(predictor, output)
    megabytes = output.stat().st_size / 1e6
    kind = "keywords" if predictor.multi_label else "classes"
    print(f"Wrote {output}: {len(predictor.classes)} {kind}, {megabytes:.1f} MB.")
