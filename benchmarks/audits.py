"""How much an audit assures, and how often its promise is false.

A model learns from a set's training images and labels its test images. Each audit draws another
sample of those, which the published labels answer.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import report

from shotfit import Classifier
from shotfit.archive.audit import audit, draw_sample

TARGET, COUNTS = 0.95, (100, 200, 400)


def outcome(rows, truth, count, seed):
    answers = {row.path: truth[row.path] for row in draw_sample(rows, count, seed)}
    found = audit(rows, answers, count, seed, TARGET)
    right = [row.label == truth[row.path] for row in found.rows if row.status == "ok"]
    is_false = bool(right) and np.mean(right) < TARGET
    return found.assured / (found.guesses - found.checked), not found.assured, is_false


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with class folders under train and test")
    parser.add_argument("--audits", type=int, default=500)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = list(Classifier(progress=False).fit(given.folder / "train").label(given.folder / "test"))
    truth = {row.path: Path(row.path).parent.name for row in rows}
    accuracy = np.mean([row.label == truth[row.path] for row in rows])
    report(pictures=len(rows), accuracy=accuracy, audits=given.audits)
    for count in COUNTS:
        outcomes = [outcome(rows, truth, count, seed) for seed in range(given.audits)]
        assured, none_assured, false = np.mean(outcomes, 0)
        report(checks=count, assured=assured, none_assured=none_assured, false=false)


if __name__ == "__main__":
    main()
