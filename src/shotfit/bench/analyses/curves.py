"""Plots of accuracy: against shots, options, epochs and images seen, and novel against base."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

from shotfit.bench.records import Folder, Record
from shotfit.bench.reporting.plots import (
    Axes,
    Plot,
    draw_line,
    each_column,
    look,
    score_title,
    shown,
)
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.summary import Study, variant_name

_LAST_EPOCH = "one seed a panel. The last point is the reported model, after any closing stage"


def by_shots(results: Results) -> Iterator[Plot]:
    """Accuracy against images a class, for each dataset and for their mean."""
    if len((study := results.study).shots) > 1:
        yield Plot("shots", each_column(study, partial(_shot_lines, study)), study.caption)


def _shot_lines(study: Study, places: list[str], axes: Axes) -> None:
    for number, (name, runs) in enumerate(study.rows(by_shots=False).items()):
        groups = [[run for run in runs if run.shots == shots] for shots in study.shots]
        draw_line(axes, [study.point(each, places, study.score) for each in groups], name, number)
    axes.set_xticks(range(len(study.shots)), [str(shots or "as saved") for shots in study.shots])
    axes.set(xlabel="Images a class", ylabel=score_title(study.score))


def by_option(results: Results) -> Iterator[Plot]:
    """Accuracy against each swept option. Base and novel also get a plot each."""
    study = results.study
    for key in dict.fromkeys(key for run in study.records for key in run.swept):
        for score in dict.fromkeys([study.score, *study.parts]):
            name = f"sweep-{key}" if score == study.score else f"sweep-{key}-{score}"
            yield Plot(
                name, each_column(study, partial(_option_lines, study, key, score)), study.caption
            )


def _option_lines(study: Study, key: str, score: str, places: list[str], axes: Axes) -> None:
    lines: dict[str, dict[str, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for run in study.records:
        if key in run.swept:
            shots = f", {run.shots}-shot" if len(study.shots) > 1 else ""
            lines[variant_name(run, without=[key]) + shots][run.swept[key]].append(run)
    values = sorted({value: 0 for line in lines.values() for value in line}, key=_as_number)
    for number, (name, line) in enumerate(lines.items()):
        draw_line(axes, [study.point(line[value], places, score) for value in values], name, number)
    axes.set_xticks(range(len(values)), [shown(value) for value in values])
    axes.set(xlabel=key, ylabel=score_title(score))


def _as_number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.inf


def by_epoch(results: Results) -> Iterator[Plot]:
    """Base and novel accuracy as a model trains, from `--by-epoch`."""
    runs = results.kept("epochs.csv")
    panels = {title: partial(_epoch_lines, results.folder, run) for title, run in runs}
    yield Plot("epochs", panels, f"{results.study.conditions}; {_LAST_EPOCH}")


def _epoch_lines(folder: Folder, run: Record, axes: Axes) -> None:
    rows = folder.read(run.run, "epochs.csv", "epoch", "base", "novel")
    for number, half in enumerate(("base", "novel")):
        scores = [100 * float(row[half]) for row in rows]
        axes.plot([int(row["epoch"]) for row in rows], scores, **look(half, number))
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Epoch", ylabel="Accuracy, %")


def along_stream(results: Results) -> Iterator[Plot]:
    """Accuracy so far along the stream of test images, where something adapts to them."""
    study = results.study
    if any(run.adaptation for run in study.records):
        panels = {
            name: partial(_stream_lines, results, place) for place, name in study.names.items()
        }
        yield Plot("stream", panels, f"{study.conditions}; the first seed of each line")


def _stream_lines(results: Results, place: str, axes: Axes) -> None:
    for number, (name, runs) in enumerate(results.study.rows().items()):
        for run in [run for run in runs if run.data == place and results.answers(run)][:1]:
            rows = results.folder.read(run.run, "predictions.csv", "label", "truth", "status")
            right = [row["label"] == row["truth"] for row in rows if row["status"] != "error"]
            shares = [100 * total / seen for seen, total in enumerate(accumulate(right), 1)]
            start = len(shares) // 20  # the first few swing from end to end
            seen = range(start + 1, len(shares) + 1)
            axes.plot(seen, shares[start:], markevery=[-1], **look(name, number))
    axes.set(xlabel="Images seen", ylabel="Accuracy so far, %")


def novel_against_base(results: Results) -> Iterator[Plot]:
    """Novel against base accuracy, with a point for each row."""
    if (study := results.study).protocol.scores_halves:
        yield Plot("halves", each_column(study, partial(_points, study)), study.caption)


def _points(study: Study, places: list[str], axes: Axes) -> None:
    for number, (name, runs) in enumerate(study.rows().items()):
        (x, wide), (y, high) = (study.point(runs, places, half) for half in study.parts)
        axes.errorbar(x, y, high, wide, linestyle="", elinewidth=0.7, **look(name, number))
    axes.set(xlabel=score_title("base"), ylabel=score_title("novel"))
