"""What to label next, for a command or a script that has no project."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.choosing import Positions, doubt_of_classes, doubt_of_keywords, worth_labelling
from shotfit.backbones import Backbone, load_backbone
from shotfit.common.defaults import BACKBONE, SUGGESTIONS
from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import find_images, read_labels
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.features.encoding import Encoding
from shotfit.features.pictures import Pictures
from shotfit.fitting.keywords import learn_keywords
from shotfit.fitting.learning import learn_from_index
from shotfit.images.decoding import name_of
from shotfit.images.walking import identity
from shotfit.predictions.rows import Row
from shotfit.scoring.keywords import score_keywords
from shotfit.scoring.predictor import Predictor
from shotfit.scoring.scores import score_pictures

__all__ = ["suggestions"]

GUESSES = 3  # for each suggested picture


def suggestions(
    images: StrPath | Iterable[StrPath],
    known: StrPath | Sequence[StrPath] | Dataset | None = None,
    *,
    count: int = SUGGESTIONS,
    backbone: StrPath = BACKBONE,
    device: str | None = None,
    precision: str = "auto",
    progress: bool = True,
    cache: bool = True,
) -> list[Row]:
    """The pictures most worth labelling next, as `shotfit suggest` gives them.

    Args:
        images: Image files, and folders to search at any depth.
        known: The labels so far, if any: folders of class folders, tables or projects. A
            model's guesses among them are left out. They are keywords if a cell lists several.
        count: How many pictures to give. There are fewer if too few distinct ones are left.
        backbone: As for `Classifier`, and so are `device`, `precision`, `progress` and `cache`.

    Returns:
        Unsure rows, the best first, and then an error row for each unreadable file. Once two
        classes are known, each row has its likeliest labels; until then it has none.

    Example:
        >>> for row in suggestions("archive/", known="labelled/", count=10):
        ...     print(row.path, row.label)
    """
    if count < 1:
        raise ShotfitError(f"Cannot suggest {count} pictures. Ask for at least one.")
    data = (
        read_labels(known, multi_label=None) if known and not isinstance(known, Dataset) else known
    )
    data = data.without_guesses() if isinstance(data, Dataset) else Dataset((), (), ())
    numbers = {name_of(image): number for number, image in enumerate(data.images)}
    files = set(map(identity, numbers))
    unknown = [path for path in find_images(images) if not files or identity(path) not in files]

    loaded = load_backbone(str(backbone), device=device, precision=precision)
    encoder = Encoder(loaded, FeatureCache() if cache else None, Encoding.of(loaded).usual_taps)
    if not (pictures := Pictures.of([*unknown, *numbers], encoder, progress=progress)):
        raise ShotfitError("None of the images could be read, so there is nothing to suggest.")
    labelled = {at: numbers[path] for path, at in pictures.positions.items() if path in numbers}
    predictor = _learned(loaded, pictures, data, labelled)

    done = [at for at, number in labelled.items() if data.is_complete(number)]
    chosen = pictures.subset(
        suggest(pictures, count, labelled=done, predictor=predictor, passed=list(labelled))
    )
    rows = [Row(path, None, None, "unsure") for path in chosen.paths]
    if predictor:
        guessed = (
            score_keywords(predictor, chosen).rows(chosen.paths, GUESSES)
            if predictor.multi_label
            else score_pictures(predictor, chosen, top=GUESSES).rows(chosen.paths)
        )
        rows = [replace(row, status="unsure") for row in guessed]
    return rows + [Row(path, None, None, "error", why) for path, why in pictures.unreadable.items()]


def suggest(
    pictures: Pictures,
    count: int,
    *,
    labelled: Positions = (),
    predictor: Predictor | None = None,
    passed: Positions = (),
) -> list[int]:
    """`worth_labelling`, by the doubts of this predictor. Without one, all are as doubtful."""

    def doubt_of(pool: NDArray[np.intp]) -> NDArray[np.float32]:
        if predictor is None:
            return np.ones(len(pool), np.float32)
        some = pictures.subset(pool)
        if predictor.multi_label:
            return doubt_of_keywords(score_keywords(predictor, some).probabilities)
        return doubt_of_classes(score_pictures(predictor, some, top=2).probabilities.numpy())

    return worth_labelling(pictures, count, doubt_of, labelled, passed)


def _learned(
    backbone: Backbone, pictures: Pictures, data: Dataset, numbers: Mapping[int, int]
) -> Predictor | None:
    """`numbers` gives the place in `data` of each labelled position."""
    if data.keywords is not None:
        keywords = {at: data.keywords[number] for at, number in numbers.items()}
        return learn_keywords(backbone, pictures, data.classes, keywords) if data.classes else None
    targets = {at: data.targets[number] for at, number in numbers.items()}
    can_learn = len(set(targets.values())) > 1
    return learn_from_index(backbone, pictures, data.classes, targets) if can_learn else None
