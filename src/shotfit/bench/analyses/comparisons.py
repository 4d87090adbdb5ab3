"""One row against another: overall, on each dataset and on each class."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotfit.bench.reporting.leads import Lead, lead
from shotfit.bench.reporting.plots import Axes, Panel, Plot, shown
from shotfit.bench.reporting.results import Marks, Results
from shotfit.bench.reporting.summary import HALVES, variant_name
from shotfit.bench.reporting.tables import Sheet, Table

_METHOD = "The 95% interval allows for other test images and other seeds."
_ONE_SEED = "‡ marks an interval from one seed, which allows for other test images only."
_MOST_NAMED = 3
_CLASS_HEADER = "Comparison", "Ahead, %", "Level, %", "Behind, %", "Largest gains", "Largest losses"


def paired(results: Results) -> Iterator[Table]:
    """Whether A beats B: its lead on the same seeds and test images, with a 95% interval."""
    study = results.study
    if study.protocol.scores_halves:
        for name, places in study.columns.items():
            columns = {title: (places, score) for title, score in HALVES.items()}
            yield _table(results, f"{name}, lead in points", columns)
    else:
        columns = {name: (places, "accuracy") for name, places in study.columns.items()}
        yield _table(results, "Lead in points of accuracy", columns)


def _table(results: Results, title: str, columns: dict[str, tuple[list[str], str]]) -> Table:
    leads = {
        pair.name: [lead(results, pair, places, score) for places, score in columns.values()]
        for pair in results.pairs
    }
    has_single = any(each and each.seeds == 1 for row in leads.values() for each in row)
    return Table(
        f"{title}: {results.study.caption}",
        ["Comparison", *columns],
        [[name, *map(_cell, row)] for name, row in leads.items()],
        remarks=[_METHOD, *[_ONE_SEED] * has_single],
        bold=_clear_of_zero(list(leads.values())),
        bold_means="Bold marks an interval that leaves out 0.",
    )


def _cell(found: Lead | None) -> str:
    if not found:
        return "-"
    points, margin = 100 * found.share, 100 * found.margin
    interval = f"({points - margin:+.1f} to {points + margin:+.1f})"
    return f"{points:+.1f} {interval}{'‡' * (found.seeds == 1)}"


def _clear_of_zero(leads: Sequence[Sequence[Lead | None]]) -> set[tuple[int, int]]:
    return {
        (row, column)
        for row, cells in enumerate(leads)
        for column, found in enumerate(cells, 1)
        if found and abs(found.share) > found.margin
    }


def dataset_gains(results: Results) -> Iterator[Plot]:
    """Bars of one row's lead over another on each dataset, as in CoCoOp's Fig. 3."""
    study = results.study
    panels: dict[str, Panel] = {}
    for pair in results.pairs:
        for part in study.parts:
            each = {name: lead(results, pair, [place], part) for place, name in study.names.items()}
            if len(leads := {name: found for name, found in each.items() if found}) > 1:
                panels[f"{pair.name}: {part}"] = partial(_bars, leads)
    yield Plot("gains", panels, f"{study.caption}; with paired 95% intervals")


def _bars(leads: dict[str, Lead], axes: Axes) -> None:
    names = sorted(leads, key=lambda name: leads[name].share)
    points = [100 * leads[name].share for name in names]
    axes.barh(
        range(len(names)),
        points,
        height=0.6,
        xerr=[100 * leads[name].margin for name in names],
        color=["C0" if each >= 0 else "C1" for each in points],
        tick_label=[shown(name) for name in names],
        error_kw={"elinewidth": 0.7},
    )
    axes.axvline(0, color="black", linewidth=0.7)
    axes.set(xlabel="Lead, points of accuracy", axisbelow=True)


def class_gains(results: Results) -> Iterator[Table | Sheet]:
    """The classes on which one row beats another, as in MaPLe's Fig. 5 and Table 12."""
    study = results.study
    for (place, name), part in product(study.names.items(), study.parts):
        rows = [
            [pair.name, *_class_cells(marks)]
            for pair in results.pairs
            for marks in results.side_by_side(pair, [place], [part])
        ]
        kind = f"{part} classes" if study.protocol.scores_halves else "classes"
        title = f"{name}, the share of the {kind} with a lead, and leads in points"
        yield Table(f"{title}: {study.caption}", _CLASS_HEADER, rows, words=(0, 4, 5))
    yield Sheet(list(_each_class(results)))


def _class_cells(marks: Marks) -> list[str]:
    gaps = marks.right[0].sum(0) - marks.right[1].sum(0)  # whole numbers, so that a tie is exact
    leads = {name: mean / marks.right.shape[1] for name, mean in _means(marks.truth, gaps).items()}
    shares = [np.mean(np.sign([*leads.values()]) == sign) for sign in (1, 0, -1)]
    return [*(f"{100 * share:.0f}" for share in shares), _largest(leads, 1), _largest(leads, -1)]


def _largest(leads: dict[str, float], sign: int) -> str:
    names = sorted((name for name in leads if sign * leads[name] > 0), key=lambda n: -abs(leads[n]))
    return ", ".join(f"{name} ({100 * leads[name]:+.1f})" for name in names[:_MOST_NAMED]) or "-"


def _each_class(results: Results) -> Iterator[dict[str, Any]]:
    for run in results.study.records:
        facts = {"data": results.study.names[run.data], "method": variant_name(run)}
        facts |= {"shots": str(run.shots or ""), "seed": str(run.seed), "run": run.run}
        for part, answers in results.answers(run).items():
            half = part if results.study.protocol.scores_halves else ""
            for name, accuracy in _means(answers.truth, answers.right).items():
                yield {**facts, "part": half, "class": name, "accuracy": accuracy}


def _means(truth: NDArray[Any], values: NDArray[Any]) -> dict[str, float]:
    names, classes, counts = np.unique(truth, return_inverse=True, return_counts=True)
    return dict(zip(names, (np.bincount(classes, values) / counts).tolist(), strict=True))
