"""What an analysis is given: a study, its runs' files, and the rows to compare."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shotfit.bench.records import Folder, Record, placeless
from shotfit.bench.reporting.summary import Study, variant_name
from shotfit.common.errors import ShotfitError, warn


class Answers(NamedTuple):
    """The readable images of one part of a run, in the order of their `keys`."""

    keys: NDArray[np.int64]
    truth: NDArray[Any]
    right: NDArray[np.bool_]
    confidence: NDArray[np.float64]


class Pair(NamedTuple):
    name: str
    first: list[Record]
    second: list[Record]


class Marks(NamedTuple):
    """Two rows on the same images. `right` is (2, seeds, images)."""

    truth: NDArray[Any]
    right: NDArray[np.bool_]


@dataclass(frozen=True)
class Results:
    study: Study
    folder: Folder
    compared: Sequence[str] = ()  # the rows to set against all others; by default the best
    _answers: dict[str, dict[str, Answers]] = field(default_factory=dict)

    def kept(self, file: str) -> Iterator[tuple[str, Record]]:
        """Each run that has this file, with a title."""
        for variant, runs in self.study.rows().items():
            for run in runs:
                if self.folder.file(run.run, file).exists():
                    yield f"{variant} on {self.study.names[run.data]}, seed {run.seed}", run

    def answers(self, run: Record) -> dict[str, Answers]:
        """By the name of their score. A run that failed, or has lost its file, has none."""
        if run.run not in self._answers:
            self._answers[run.run] = self._read(run) if run.status == "ok" else {}
        return self._answers[run.run]

    @cached_property
    def pairs(self) -> list[Pair]:
        """Only rows of the same shots meet. A saved model has none, and meets all."""
        pairs = {}
        amounts: list[int | str | None] = [shots for shots in self.study.shots if shots]
        for shots in amounts or [None]:
            every = self.study.rows().items()
            rows = {name: runs for name, runs in every if runs[0].shots in (shots, None)}
            named = [name for name, runs in rows.items() if variant_name(runs[0]) in self.compared]
            best = max(rows, key=lambda name: self._standing(rows[name]))
            for first, second in product(named or [best], rows):
                if first != second and (second, first) not in pairs:
                    pairs[first, second] = Pair(f"{first} over {second}", rows[first], rows[second])
        return list(pairs.values())

    def side_by_side(self, pair: Pair, places: Sequence[str], parts: Sequence[str]) -> list[Marks]:
        """For each place and then each part, on the seeds and images that both rows have."""
        sides = [
            {
                (run.data, part, run.seed): each
                for run in runs
                for part, each in self.answers(run).items()
            }
            for runs in (pair.first, pair.second)
        ]
        sets = list(product(places, parts))
        seeds = [
            seed
            for seed in self.study.seeds
            if all((*each, seed) in side for each in sets for side in sides)
        ]
        if not seeds:
            return []
        marks = [_aligned([side[*each, seed] for side in sides for seed in seeds]) for each in sets]
        return marks if all(len(each.truth) for each in marks) else []

    def _standing(self, runs: list[Record]) -> tuple[bool, float]:
        average = self.study.average(runs, self.study.averaged, self.study.score)
        return (not average.is_partial, average.mean) if average else (False, -1)

    def _read(self, run: Record) -> dict[str, Answers]:
        columns = "path", "truth", "label", "confidence", "status", "part"
        parts: dict[str, dict[int, tuple[str, bool, float]]] = defaultdict(dict)
        try:
            rows = self.folder.read(run.run, "predictions.csv", *columns)
            # Two runs may have read two copies of the data.
            for row, image in zip(rows, placeless([row["path"] for row in rows]), strict=True):
                if row["status"] != "error":
                    truth = sys.intern(row["truth"])
                    answer = truth, row["label"] == truth, float(row["confidence"])
                    parts[row["part"] or "accuracy"][hash((image, truth))] = answer
        except (ShotfitError, ValueError):
            path = self.folder.file(run.run, "predictions.csv")
            warn(f"{path} is damaged, so the tables that need single answers leave that run out.")
            return {}
        return {name: _as_arrays(answers) for name, answers in parts.items()}


def _as_arrays(answers: dict[int, tuple[str, bool, float]]) -> Answers:
    keys = sorted(answers)
    truth, right, confidence = zip(*map(answers.__getitem__, keys), strict=True)
    return Answers(np.array(keys), np.array(truth, object), np.array(right), np.array(confidence))


def _aligned(runs: Sequence[Answers]) -> Marks:
    """The first row's seeds and then the second's, on the images that all of them could read."""
    shared = reduce(np.intersect1d, [run.keys for run in runs])
    right = np.stack([run.right[run.keys.searchsorted(shared)] for run in runs])
    truth = runs[0].truth[runs[0].keys.searchsorted(shared)]
    return Marks(truth, right.reshape(2, len(runs) // 2, len(shared)))
