"""Simulated owners try again until a check passes, under the rules of a real `Checks`."""

import sqlite3
import threading
from contextlib import closing, nullcontext
from types import SimpleNamespace

from shotfit.project import checks as rules
from shotfit.project.checks import Checks
from shotfit.project.database import _create_tables
from shotfit.project.labels import Label, Labels, Named
from shotfit.project.samples import Guess

SIZE, WRONG, TARGET, TRIES = 150, 36, 0.8, 12
CLASSES = {1: Named("cat", "cat"), 2: Named("dog", "dog")}


class Desk:
    """Stands in for a project's file and history, in memory."""

    who, lock = "", threading.RLock()

    def __init__(self, connection):
        _create_tables(connection)
        self.database, self.connection, self.cache = self, connection, {}
        self.now, self.settings = Labels(CLASSES, {}), {}

    def cached(self, key, read):
        if key not in self.cache:
            self.cache[key] = read(self.connection)
        return self.cache[key]

    def writing(self, is_work=True):
        return nullcontext(self.connection)

    def labels(self, field):
        return self.now

    def removed_namesakes(self, field):
        return ()

    def newest_class(self):
        return 2


def ends_in_a_false_promise(sitting):
    truth = {f"{sitting} {at}": 2 if at < WRONG else 1 for at in range(SIZE)}
    with closing(sqlite3.connect(":memory:")) as connection:
        checks = Checks(desk := Desk(connection), SimpleNamespace(gallery=None), 1)
        for _ in range(TRIES):
            checks.begin([Guess(picture, 1, 0.99) for picture in truth], TARGET)
            while (now := checks.progress()).passed is None and now.answered - now.right < 5:
                given = {
                    p: (Label(truth[p], True, "", ""),) for p in checks.upcoming(now.least_more)
                }
                desk.now = Labels(CLASSES, desk.now.labels | given)
                checks.conclude()
            if now.passed:
                are_right = [truth[picture] == 1 for picture in checks.samples()[-1].assured]
                return sum(are_right) < TARGET * len(are_right)
            desk.now = Labels(CLASSES, {})  # Undo every answer, and then give the check up.
            checks.stop()
    return False


def test_trying_again_gives_false_promises_unless_the_risk_is_shared_out(monkeypatch):
    assert sum(map(ends_in_a_false_promise, range(50))) <= 5
    monkeypatch.setattr(rules, "risk_of", lambda attempt: 0.07)
    assert sum(map(ends_in_a_false_promise, range(50))) > 5
