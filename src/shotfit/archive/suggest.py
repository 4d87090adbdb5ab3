"""What to label next, and groups of look-alike pictures to start from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from numpy.typing import NDArray

from shotfit.archive import coverage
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
from shotfit.matching.bursts import bursts
from shotfit.predictions.rows import Row
from shotfit.scoring.keywords import score_keywords
from shotfit.scoring.predictor import Predictor
from shotfit.scoring.scores import score_pictures
from shotfit.training.contract import unit

__all__ = ["suggestions"]

GUESSES = 3  # for each suggested picture
# Another frame of a picture's burst is among so many nearest to it, and at least this near.
_MOST_FRAMES, _FRAMES_COSINE = 8, 0.85

Positions = Sequence[int] | NDArray[np.intp]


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
    """The positions most worth labelling next, the best first. Those `passed` are never offered.

    Frames of a burst that has been offered or labelled come last, and only those that may be such
    are opened. A large archive is sampled, anew for each number of labels, so the time does not
    grow with it.
    """
    known = np.asarray(labelled, np.intp)
    is_taken = np.isin(pictures.places, pictures.places[np.append(known, passed).astype(np.intp)])
    waiting = np.random.default_rng(len(known)).permutation(_distinct(pictures, ~is_taken))
    chosen: list[int] = []
    for start in range(0, len(waiting), coverage.POOL):
        if len(chosen) == count:
            break
        pool = np.sort(waiting[start : start + coverage.POOL])
        places = np.concatenate([pool, known, np.array(chosen, np.intp)])
        layers = _layers(pictures, places)
        order = coverage.most_useful(layers, _doubt(pictures.subset(pool), predictor))
        paths, taken = pictures.subset(places).paths, range(len(pool), len(places))
        chosen += pool[_one_a_burst(order, count - len(chosen), taken, paths, layers[0])].tolist()
    return chosen


def _one_a_burst(
    order: Iterable[int],
    count: int,
    taken: Iterable[int],
    paths: Sequence[str],
    pooled: coverage.Matrix,
) -> list[int]:
    """The first `count` in `order`, with those of an earlier one's burst put off."""
    waiting, earlier = iter(order), set(taken)
    fresh: list[int] = []
    repeats: list[int] = []
    while len(repeats) < _MOST_FRAMES * count and (some := [*islice(waiting, count - len(fresh))]):
        near: dict[int, set[int]] = {}
        for at, cosines in zip(some, pooled[some] @ pooled.T, strict=True):
            close = np.flatnonzero(cosines > _FRAMES_COSINE)
            ranked = close[np.argsort(-cosines[close])[:_MOST_FRAMES]].tolist()
            near[at] = earlier.intersection(ranked)
            earlier.add(at)
        opened = sorted({each for at in some if near[at] for each in (at, *near[at])})
        burst = dict(zip(opened, bursts([paths[at] for at in opened]), strict=True))
        for at in some:
            (repeats if any(burst[at] == burst[other] for other in near[at]) else fresh).append(at)
    return [*fresh, *repeats][:count]


def look_alikes(
    pictures: Pictures, groups: int, size: int, *, among: Positions | None = None
) -> list[list[int]]:
    """Up to `groups` separate groups of up to `size` similar pictures, the most typical first."""
    is_wanted = np.full(len(pictures), among is None)
    is_wanted[np.asarray([] if among is None else among, np.intp)] = True
    pool = np.random.default_rng(0).permutation(_distinct(pictures, is_wanted))[: coverage.POOL]
    if not len(pool):
        return []
    described = coverage.descriptors(_layers(pictures, pool))
    apart, alike = coverage.distances(described, described), np.ones(len(pool), np.float32)
    centres = list(islice(coverage.herd(apart, np.inf * alike, alike), groups))
    homes = apart[centres].argmin(0)
    nearest = (np.argsort(apart[centre], kind="stable") for centre in centres)
    found = [
        pool[order[homes[order] == home][:size]].tolist() for home, order in enumerate(nearest)
    ]
    return list(filter(None, found))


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


def _distinct(pictures: Pictures, is_wanted: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The wanted positions, with one of each set of identical files."""
    positions = np.flatnonzero(is_wanted)
    return positions[np.unique(pictures.places[positions], return_index=True)[1]]


def _layers(pictures: Pictures, positions: Positions) -> list[coverage.Matrix]:
    features = pictures.features(positions)
    return [layer.numpy() for layer in (unit(features.pooled), *features.tapped.values())]


def _doubt(pool: Pictures, predictor: Predictor | None) -> coverage.Matrix:
    """From 0 to 1. With one class a picture, one less the lead of the likeliest over the next."""
    if predictor is None:
        return np.ones(len(pool), np.float32)
    if predictor.multi_label:
        chances = score_keywords(predictor, pool).probabilities
        # A doubt about a rare keyword counts for more, since it has fewer pictures to learn from.
        doubt: coverage.Matrix = (chances * (1 - chances)) @ (1 + chances.sum(0)) ** -0.5
        doubt /= doubt.max(initial=1e-12)
        return doubt
    best, second = score_pictures(predictor, pool, top=2).probabilities.T
    return torch.sub(1, best - second).numpy()
