"""Flags that several commands share, and what they open."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shotfit.common.errors import ShotfitError

if TYPE_CHECKING:
    from shotfit.adapt.contract import Adaptation
    from shotfit.backbones import Backbone as LoadedBackbone
    from shotfit.datasets.dataset import Dataset
    from shotfit.datasets.splits import Split
    from shotfit.scoring.predictor import Predictor

Model = Annotated[Path, Argument(metavar="MODEL", help="A model saved by teach, fit or import.")]
Output = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model to write.")]
Inputs = Annotated[
    list[str], Argument(metavar="INPUT...", help="Images, and folders to search at any depth.")
]
Predictions = Annotated[
    Path, Argument(metavar="PREDICTIONS", help="A table from predict, audit or teach.")
]
Rows = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="A .csv or .jsonl file; by default, print."),
]
Known = Annotated[
    list[Path] | None,
    Option(metavar="DATA", help="Your own labels: class folders or a table. Can be repeated."),
]
Backbone = Annotated[
    str,
    Option(
        metavar="ID",
        help="The pretrained model that reads the pictures: its name on Hugging Face, a folder, "
        "or open_clip:RN50/openai.",
    ),
]
BackboneCopy = Annotated[
    str | None,
    Option(metavar="DIR", help="A copy of the pretrained model that it uses, to avoid a download."),
]
Choices = Annotated[
    Path | None, Option(metavar="FILE", help="Other classes to choose from, one a line.")
]
Template = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT",
        help="The sentence around a class's name, as in 'a photo of a {}.', or a set of them: "
        "seven, sixty or eighty. Can be repeated.",
    ),
]
Recipe = Annotated[
    str,
    Option(metavar="fast|paper", help="shotfit's own settings, or those of the method's paper."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="An option; see 'shotfit methods NAME'. Can be repeated."
    ),
]
Adapt = Annotated[
    str | None,
    Option(metavar="NAME", help="Adjust to the pictures while labelling; see 'shotfit methods'."),
]
MinConfidence = Annotated[
    float, Option(metavar="P", min=0, max=1, help="A guess less sure than this is marked unsure.")
]
Seed = Annotated[
    int, Option(metavar="N", min=0, help="The same number gives the same random draws.")
]
Images = Annotated[
    Path | None, Option(metavar="DIR", help="The folder of the pictures that a table names.")
]
Columns = Annotated[
    str | None, Option(metavar="IMAGE,LABEL", help="Your table's headings, as in file,species.")
]
Field = Annotated[
    str | None, Option(metavar="NAME", help="The field to use, where a project has several.")
]
MultiLabel = Annotated[
    bool,
    Option("--multi-label", help="A picture has any number of keywords, as in 'beach; sunset'."),
]
Encoding = Annotated[
    str | None,
    Option(metavar="NAME", help="How your CSV and text files are saved, if they are misread."),
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="cpu, cuda (NVIDIA) or mps (Apple). By default, the best present."),
]
Precision = Annotated[
    str,
    Option(
        metavar="NAME",
        help="How finely to compute: fp32 (the finest), bf16, int8 or int8-merged. auto is the "
        "fastest that suits the model.",
    ),
]
Download = Annotated[
    bool, Option("--download", help="First fetch the pictures that are only in a cloud drive.")
]
NoCache = Annotated[
    bool, Option("--no-cache", help="Read every picture afresh, and keep nothing for next time.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, for a program to read.")]


def read_data(
    paths: Sequence[Path],
    split: "Split",
    images: Path | None,
    columns: str | None,
    encoding: str | None,
    **more: Any,
) -> "Dataset":
    from shotfit.datasets.sources import read_dataset

    pair = column_pair(columns)
    return read_dataset(paths, split, images=images, columns=pair, encoding=encoding, **more)


def read_known(
    paths: Sequence[Path] | None,
    images: Path | None,
    columns: str | None,
    encoding: str | None,
    near: Sequence[str | Path] = (),
    cache: bool = True,
    multi_label: bool | None = False,
    field: str | None = None,
    classes: Iterable[object] = (),
) -> "Dataset":
    from shotfit.datasets.dataset import Dataset

    if not paths and (images or columns):
        raise ShotfitError("Here --images and --columns describe a table. Give it as --known.")
    if not paths and field:
        raise ShotfitError("Here --field chooses a field of a project. Give it as --known.")
    if not paths:
        return Dataset((), (), ())
    more = {"near": near, "cache": cache, "multi_label": multi_label, "field": field}
    data = read_data(
        paths, "train", images, columns, encoding, guesses=True, classes=classes, **more
    )
    return data.without_guesses()


def column_pair(columns: str | None) -> tuple[str, str] | None:
    """The headings of the images and the labels. One alone is that of the labels."""
    if columns is None:
        return None
    image, label = columns.split(",", 1) if "," in columns else ("", columns)
    if not label.strip():
        raise ShotfitError(f"--columns takes headings, as in file,species, not '{columns}'.")
    return image, label


def open_adaptation(name: str | None, settings: list[str] | None) -> "Adaptation | None":
    from shotfit.adapt.registry import ADAPTATIONS

    if settings and not name:
        raise ShotfitError("Here --set gives options to an adaptation. Name one with --adapt.")
    return ADAPTATIONS.parse(name, settings or []) if name else None


def open_model(
    path: Path,
    classes: Path | None,
    encoding: str | None,
    backbone: "str | LoadedBackbone | None",
    device: str | None,
    precision: str,
) -> "Predictor":
    from shotfit.datasets.classes import read_classes
    from shotfit.saving import models

    choices = read_classes(classes, encoding) if classes else None
    predictor = models.load(path, backbone, device, precision)
    return predictor.choosing_among(choices) if choices else predictor
