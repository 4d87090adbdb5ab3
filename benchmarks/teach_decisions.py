"""How many decisions the teach app needs to have 80% of an archive labelled, at 95% right.

    python benchmarks/teach_decisions.py data/eurosat/test [RUNS]

The names of the class folders stand in for the user, who starts from nothing and does as the app
advises. Every picture that they label, confirm or leave out of a group counts as one decision,
although the page takes a group or a screenful at once. Each run names other groups first.
"""

import statistics
import sys
import tempfile
import threading
from collections import Counter
from contextlib import closing
from pathlib import Path

from common import hardware, report
from driving import Driver

from shotfit import Project
from shotfit.app.server import Server

WANTED = 0.8


def truth(path):
    return Path(path).parent.name


def label(app, cards):
    app.decide("label", labels={card["id"]: truth(card["path"]) for card in cards})
    return len(cards)


def name_groups(app, run):
    passed = []
    for _ in range(run + 1):
        groups = app.call("groups", passed=passed)
        passed += [card["id"] for group in groups for card in group]
    for group in groups:
        name = Counter(truth(card["path"]) for card in group).most_common(1)[0][0]
        label(app, [card for card in group if truth(card["path"]) == name])
    return sum(map(len, groups))


def answer(app):
    answers = 0
    while cards := app.call("to_answer"):
        answers += label(app, cards[:1])
    return answers


def sit(app, run):
    """The decisions by kind, and the last overview."""
    app.at_rest()
    spent = Counter(teaching=name_groups(app, run))
    while True:
        while app.at_rest()["advice"] == "teach":
            spent["teaching"] += label(app, app.call("questions"))
        app.call("begin")
        spent.update(checks=1, answers=answer(app))
        now = app.at_rest()
        if now["states"]["mine"] + now["assured"] >= WANTED * now["pictures"]:
            return spent, now


def measure(archive, run):
    with (
        tempfile.TemporaryDirectory() as folder,
        Project(Path(folder, "project"), [archive]) as project,
        closing(Server()) as server,
    ):
        project.start(field := project.field())
        (thread := threading.Thread(target=server.run, args=[field])).start()
        try:
            spent, now = sit(Driver(server.address), run)
        finally:
            server.stop()
            thread.join()
        right = [r.label == truth(r.path) for r in field.rows() if r.status == "ok"]
    report(
        run=run,
        decisions=(decisions := spent["teaching"] + spent["answers"]),
        **spent,
        labelled=(now["states"]["mine"] + now["assured"]) / now["pictures"],
        assured=now["assured"],
        truly_right=statistics.fmean(right) if right else None,
    )
    return decisions


def main(archive, runs=5):
    counts = [measure(archive, run) for run in range(int(runs))]
    report(median=statistics.median(counts), mean=statistics.fmean(counts), hardware=hardware())


if __name__ == "__main__":
    main(*sys.argv[1:])
