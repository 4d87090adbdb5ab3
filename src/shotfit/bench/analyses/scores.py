"""The protocol's own tables: accuracy, beside any published figure, and calibration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from shotfit.bench.records import Record
from shotfit.bench.reporting.published import published
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import HALVES, Study
from shotfit.bench.reporting.tables import Table
from shotfit.predictions.evaluation import calibration_error

_LITERAL = (
    "cvte reads its paper literally here: its attention has one key, which leaves the text adapter "
    "idle. With attention=gated all of it trains."
)
_BINS = 20


def accuracy(results: Results) -> Iterator[Table]:
    """The protocol's own tables: accuracy by method, beside any published figure."""
    study = results.study
    is_literal = any(
        run.method == "cvte" and run.options.get("attention") == "literal" for run in study.records
    )
    for table in _tables(study):
        yield replace(table, remarks=[_LITERAL] * is_literal).with_best(max)


def _tables(study: Study) -> Iterator[Table]:
    if study.protocol.scores_halves:
        for name, places in study.columns.items():
            rows = [
                [variant, *(_cell(study, runs, places, score) for score in HALVES.values())]
                for variant, runs in study.rows().items()
            ]
            yield Table(f"{name}, accuracy in %: {study.caption}", ["Method", *HALVES], rows)
    elif len(study.protocol.shots) > 1:
        for score, title in ("accuracy", "accuracy"), ("macro_f1", "macro F1"):
            for name, places in study.columns.items():
                yield _by_shots(study, places, score, f"{name}, {title} in % by shots")
    else:
        rows = [
            [variant, *(_cell(study, runs, each, "accuracy") for each in study.columns.values())]
            for variant, runs in study.rows().items()
        ]
        yield Table(f"Accuracy in %: {study.caption}", ["Method", *study.columns], rows)


def _by_shots(study: Study, places: list[str], score: str, title: str) -> Table:
    """The last column is the mean over the shots, as in C-VTE's Table 2."""
    counts = sum(map(bool, study.shots))  # a saved model has none
    rows = []
    for name, runs in study.rows(by_shots=False).items():
        cells = [
            _cell(study, [r for r in runs if r.shots == k], places, score) for k in study.shots
        ]
        mean = study.average([run for run in runs if run.shots], places, score, counts)
        rows.append([name, *cells, *[str(mean or "-")] * (counts > 1)])
    header = [str(shots or "as saved") for shots in study.shots] + ["Mean"] * (counts > 1)
    return Table(f"{title}: {study.caption}", ["Method", *header], rows)


def _cell(study: Study, runs: Sequence[Record], places: list[str], score: str) -> str:
    if not (average := study.average(runs, places, score)):
        return "failed" if any(run.data in places for run in runs) else "-"
    if average.is_partial or not (theirs := published(runs, places, score)):
        return str(average)
    where = f" in its {theirs.study}" if theirs.study else ""
    return (
        f"{average} [{100 * theirs.share:.2f}{where}, {100 * (average.mean - theirs.share):+.1f}]"
    )


def calibration(results: Results) -> Iterator[Table]:
    """The expected calibration error (ECE), with the 20 bins of C-TPT's tables."""
    study, error = results.study, partial(_error, results)
    rows = [
        [name, *(str(study.average(runs, each, error) or "-") for each in study.columns.values())]
        for name, runs in study.rows().items()
    ]
    title = f"Expected calibration error in %, over {_BINS} bins: {study.caption}"
    yield Table(title, ["Method", *study.columns], rows).with_best(min)


def _error(results: Results, run: Record) -> float | None:
    if not (parts := results.answers(run).values()):
        return None
    confidence = np.concatenate([part.confidence for part in parts])
    return calibration_error(confidence, np.concatenate([part.right for part in parts]), _BINS)
