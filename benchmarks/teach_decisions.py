"""How many decisions it takes to finish an archive by following `advice()`.

    python benchmarks/teach_decisions.py data/eurosat/test
    python benchmarks/teach_decisions.py data/leaves/fields.csv --column stress
    python benchmarks/teach_decisions.py data/products/fields.csv --column type --labels 456
    python benchmarks/teach_decisions.py data/scenes/keywords.csv --column keywords --multi-label

Published labels stand in for an owner who starts with no labels and no names. Every picture that
they are shown counts as one decision. Each run starts from four other random pictures.

With --labels, the owner only teaches, and the model's other guesses are scored after that many.
"""

import argparse
import csv
import os
import random
import statistics
import tempfile
from pathlib import Path

from common import hardware, report

from shotfit import Project
from shotfit.tabular.keywords import split_keywords

TARGET, WANTED, SCREENFUL, FIRST = 0.95, 0.8, 12, 4


def read_truth(archive, column):
    if not column:
        return {str(path.resolve()): path.parent.name for path in archive.glob("*/*")}
    with archive.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {str((archive.parent / row["path"]).resolve()): row[column] for row in rows}


def labelled(field, truth, paths):
    field.label({path: truth[path] for path in paths})
    return len(paths)


def taught(field, truth, count):
    return labelled(field, truth, [row.path for row in field.suggest(count)])


def finish(field, truth, spent, is_whole):
    """Until all is done, or only until 80% are the owner's or assured."""
    figures, checks = {}, []
    while True:
        advice, now = field.detailed_advice(), field.summary()
        short = WANTED * now.pictures - now.mine - now.assured
        if short <= 0:
            figures.setdefault("decisions", spent)
        if advice.step == "done" or (short <= 0 and not is_whole):
            break
        if advice.step == "check":
            check, before = field.check(TARGET), spent
            while paths := check.ask():
                spent += labelled(field, truth, paths)
            # One that had to ask about all its guesses has assured nothing.
            has_passed = check.passed and check.progress.answered < check.progress.covered
            checks.append((before, advice.plan.answers, spent - before, has_passed))
        else:
            spent += taught(field, truth, SCREENFUL)
    assured = [row for row in field.rows() if row.status == "ok"]
    right = [row.label == truth[row.path] for row in assured]
    if field.multiple:
        right = [keyword in truth[row.path] for row in assured for keyword in row.labels]
        wanted = sum(len(truth[row.path]) for row in assured)
        figures |= {"missing": wanted - sum(right), "said_to_be_missing": now.missing}
        figures["found"] = sum(right) / wanted if wanted else None
    return figures | {
        "to_the_end": spent if is_whole else None,
        "assured_right": statistics.fmean(right) if right else None,
        "checks": len(checks),
        "passed": sum(passed for *_, passed in checks),
        "labels_foretold_answers_passed": checks,
    }


def score(field, truth, spent, labels):
    while spent < labels:
        spent += taught(field, truth, min(SCREENFUL, labels - spent))
    rows = sorted((r for r in field.rows() if r.status == "unsure"), key=lambda r: -r.confidence)
    right = [row.label == truth[row.path] for row in rows]
    surer = right[: len(right) // 2]
    return {"right": statistics.fmean(right), "surer_half_right": statistics.fmean(surer)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="class folders, or a table beside images/")
    parser.add_argument("--column")
    parser.add_argument("--multi-label", action="store_true")
    parser.add_argument("--labels", type=int)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--to-the-end", action="store_true")
    given = parser.parse_args()
    truth, runs = read_truth(given.archive, given.column), []
    if given.multi_label:
        truth = {path: split_keywords(cell) for path, cell in truth.items()}
    folder = os.path.commonpath(truth)
    with tempfile.TemporaryDirectory() as desk, Project(Path(desk, "project"), folder) as project:
        for run in range(given.runs):
            field = project.field(
                f"run {run}", given.multi_label
            )  # Fields share only the features.
            spent = labelled(field, truth, random.Random(run).sample(sorted(truth), FIRST))
            if given.labels:
                runs.append(score(field, truth, spent, given.labels))
            else:
                runs.append(finish(field, truth, spent, given.to_the_end))
            report(run=run, **runs[-1])
    known = {name: [run[name] for run in runs if run[name] is not None] for name in runs[0]}
    known.pop("labels_foretold_answers_passed", None)
    means = {name: statistics.fmean(values) for name, values in known.items() if values}
    report(archive=str(given.archive), column=given.column, **means, hardware=hardware())


if __name__ == "__main__":
    main()
