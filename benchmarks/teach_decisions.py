"""How many decisions it takes to finish an archive by following `advice()`.

DATA holds the archives below. Published labels stand in for an owner who starts with no labels and
no names, and goes on until every picture is labelled or assured. Every picture that they are shown
counts as one decision. Each run starts from four other random pictures.
"""

import argparse
import csv
import os
import random
import tempfile
from pathlib import Path

from common import report

from shotfit import Project

TARGET, SCREENFUL, FIRST = 0.95, 12, 4
# Class folders, or a table and its column.
ARCHIVES = {
    "eurosat-new": ("eurosat-new/test", None),
    "caltech101": ("caltech101/test", None),
    "ucmerced": ("ucmerced/test", None),
    "leaves": ("leaves/fields.csv", "stress"),
}


def read_truth(source, column):
    if not column:
        return {str(path.resolve()): path.parent.name for path in source.glob("*/*")}
    with source.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {str((source.parent / row["path"]).resolve()): row[column] for row in rows}


def finish(field, truth, seed):
    def label(paths):
        field.label({path: truth[path] for path in paths})
        return len(paths)

    taught, answers, passes = label(random.Random(seed).sample(sorted(truth), FIRST)), 0, []
    while (advice := field.advice()) != "done":
        if advice == "check":
            check = field.check(TARGET)
            while paths := check.ask():
                answers += label(paths)
            # One that had to ask about all its guesses has assured nothing.
            passes.append(check.passed and check.progress.answered < check.progress.covered)
        else:
            taught += label([row.path for row in field.suggest(SCREENFUL)])
    assured = [row for row in field.rows() if row.status == "ok"]
    figures = {"decisions": taught + answers, "answers": answers, "passes": passes}
    right = sum(row.label == truth[row.path] for row in assured)
    return figures | {"assured": len(assured), "right": right}


def measure(data, name, runs):
    source, column = ARCHIVES[name]
    truth = read_truth(data / source, column)
    folder, classes = os.path.commonpath(truth), set(truth.values())
    with tempfile.TemporaryDirectory() as desk, Project(Path(desk, "project"), folder) as project:
        for run in range(runs):
            field = project.field(f"run {run}")  # Fields share only the features.
            figures = finish(field, truth, run)
            report(archive=name, pictures=len(truth), classes=len(classes), run=run, **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=ARCHIVES, default=list(ARCHIVES))
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    for archive in given.only:
        measure(given.data, archive, given.runs)
