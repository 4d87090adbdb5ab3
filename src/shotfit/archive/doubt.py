"""Which rows of a prediction file deserve a person's attention, and in what order."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from shotfit.archive import coverage
from shotfit.archive.predictions import Predictions
from shotfit.common.errors import UnreadableImageError
from shotfit.common.ordering import ranks_in_class
from shotfit.common.streams import prefetched
from shotfit.features.cache import FeatureCache
from shotfit.images.decoding import content_digest
from shotfit.predictions.rows import Row

EXAMPLES = 4  # a class


def worth_checking(predictions: Predictions, limit: int) -> list[Row]:
    """In the order of `suggest`. The last few are each class's surest, to compare them with."""
    rising = sorted(
        predictions.rows, key=lambda row: (sureness(row), row.status == "known", row.path)
    )
    known = [row for row in rising if _is_settled(row)][: coverage.POOL]
    pool = [row for row in rising if not _is_settled(row)][: coverage.POOL]
    doubt = np.array([_doubt(row) for row in pool], np.float32)
    layers = _features(predictions, pool + known) or [_guesses(pool + known)]
    ranked = [pool[place] for place in coverage.most_useful(layers, doubt)]
    order = {row.path: row for row in (*ranked, *rising)}
    examples = {row.path for row in _surest_of_each_class(rising)[: limit // 2]}
    others = [path for path in order if path not in examples][: limit - len(examples)]
    chosen = examples.union(others)
    return [row for path, row in order.items() if path in chosen]


def sureness(row: Row) -> float:
    return 1.0 if row.status == "known" else row.confidence or 0.0


def _is_settled(row: Row) -> bool:
    return row.status == "known" or row.reason == "trained on"


def _doubt(row: Row) -> float:
    """One less the lead over the runner-up, which without --top may have had all the rest."""
    if row.keywords is not None:  # The keyword that is nearest to an even chance decides.
        chances = [chance for _, chance in (*row.keywords, *row.alternatives)]
        return max(1 - abs(2 * chance - 1) for chance in chances or [sureness(row)])
    runner_up = row.alternatives[0][1] if row.alternatives else 1 - sureness(row)
    return 1 - max(0, sureness(row) - runner_up)


def _features(predictions: Predictions, rows: Sequence[Row]) -> list[coverage.Matrix] | None:
    """Those that `predict` left in the cache, layer by layer, if it has most of the rows'."""
    cache = FeatureCache()
    if not (parts := cache.parts_read_by(predictions.made_by)):
        return None

    def digest_of(row: Row) -> bytes:
        with suppress(UnreadableImageError):
            return content_digest(predictions.files[row.path])
        return b""

    digests = list(prefetched(digest_of, rows, 32))
    found = list(map(cache.find_parts(digests, parts).get, digests))
    if 2 * len(present := list(filter(None, found))) <= len(rows):
        return None
    # A picture without features passes for a copy of another, which puts it late.
    layers = zip(*(each or present[0] for each in found), strict=True)
    return [np.stack([np.frombuffer(part, np.float32) for part in layer]) for layer in layers]


def _guesses(rows: Sequence[Row]) -> coverage.Matrix:
    """In place of features: pictures are alike as far as their guessed labels are."""
    guesses = [(*(row.keywords or [(row.label, sureness(row))]), *row.alternatives) for row in rows]
    labels = dict.fromkeys(label for each in guesses for label, _ in each)
    columns = {label: column for column, label in enumerate(labels)}
    # Each row's doubt is its own, so that doubtful rows do not pass for copies of each other.
    described = np.zeros((len(rows), len(columns) + len(rows)), np.float32)
    for place, each in enumerate(guesses):
        for label, confidence in each:
            described[place, columns[label]] = confidence**0.5
        described[place, len(columns) + place] = _doubt(rows[place]) ** 0.5
    return described


def _surest_of_each_class(rising: list[Row]) -> list[Row]:
    """Classes take turns, so that any beginning is spread over them."""
    falling = rising[::-1]
    ranks = ranks_in_class([str(row.labels[:1]) for row in falling])
    return [falling[place] for place in np.argsort(ranks, kind="stable") if ranks[place] < EXAMPLES]
