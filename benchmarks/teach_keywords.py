"""How quick a field of many keywords stays on a large archive.

    python benchmarks/teach_keywords.py [PICTURES [KEYWORDS [LABELS]]]

The pictures and their features are made up, as in teach.py. The backbone and the project are real.
Each round labels a screenful, and then asks for what the app would.
"""

import itertools
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from common import hardware, in_own_process, report
from teach import CLASSES, fill_cache, timed, write_files

from shotfit import Project

ROUNDS = 3
KINDS = "red old small wooden broken distant wet bright round striped"
THINGS = (
    "boat house tree bridge horse tower market river train garden dog church road beach mill "
    "child field lamp wall flag"
)


def keywords_of(path, names):
    """About five, of those that go with its cloud of features."""
    number = int(Path(path).stem)
    own = names[number % CLASSES :: CLASSES]
    return [*itertools.compress(own, np.random.default_rng(number).random(len(own)) < 0.5)]


def label_some(archive, names, labels):
    with Project(folders=archive) as project:
        files = sorted(archive.glob("*/*"), key=lambda file: int(file.stem))[:labels]
        project.field("keywords", True).label({file: keywords_of(file, names) for file in files})


def measure(archive, names):
    project, opening = timed(Project, folders=archive)
    with project:
        field, rounds = project.field("keywords"), []
        report(hardware=hardware(), reopening_s=opening + timed(project.update)[1])
        report(first_model_s=timed(field.learner.model)[1])
        for _ in range(ROUNDS):
            pictures, asking = timed(project.worth_asking, 12)
            files = {own: project.library.gallery.files(own)[0] for own in pictures}
            labels = {picture: keywords_of(file, names) for picture, file in files.items()}
            seconds = {"decision_s": timed(decide, field, labels)[1]}
            seconds["next_screenful_s"] = (fitting := timed(field.learner.model)[1]) + asking
            model, scoring = timed(field.learner.whole_model)
            seconds |= {"new_guesses_s": fitting + scoring}
            rounds.append(seconds | {"advice_s": timed(field.outlook, model)[1]})
        report(**{name: statistics.median(own[name] for own in rounds) for name in rounds[0]})
        report(gb=psutil.Process().memory_full_info().pss / 1e9)


def decide(field, labels):
    with field.edit() as draft:
        draft.label(labels)


def main(pictures=100_000, keywords=200, labels=2000):
    names = [f"{kind} {thing}" for kind in KINDS.split() for thing in THINGS.split()][:keywords]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["SHOTFIT_CACHE"] = folder
        write_files(archive := Path(folder).resolve() / "archive", range(pictures))
        in_own_process(fill_cache, archive)
        in_own_process(label_some, archive, names, labels)
        measure(archive, names)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
