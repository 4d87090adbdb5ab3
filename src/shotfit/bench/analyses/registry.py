"""Every analysis, by the name that its tables' files end in."""

from collections.abc import Callable, Iterable
from typing import Any

from shotfit.bench.analyses import comparisons, cost, curves, scores, texts, tsne
from shotfit.bench.planning.grid import Run
from shotfit.bench.reporting.plots import Plot
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.tables import Sheet, Table
from shotfit.scoring.predictor import Predictor

ANALYSES: dict[str, Callable[[Results], Iterable[Table | Plot | Sheet]]] = {
    "": scores.accuracy,
    "cost": cost.of_runs,
    "paired": comparisons.paired,
    "gains": comparisons.dataset_gains,
    "classes": comparisons.class_gains,
    "calibration": scores.calibration,
    "compute": cost.compute,
    "separation": texts.separation,
    "words": texts.words,
    "shots": curves.by_shots,
    "halves": curves.novel_against_base,
    "epochs": curves.by_epoch,
    "sweeps": curves.by_option,
    "stream": curves.along_stream,
    "tsne": tsne.analyse,
}

# What `--analyse` takes. The rows go to NAME.csv in the run's folder.
MEASURES: dict[str, Callable[[Predictor, Run], list[dict[str, Any]]]] = {
    "compute": cost.measure_compute,
    "separation": texts.measure_separation,
    "words": texts.measure_words,
}
