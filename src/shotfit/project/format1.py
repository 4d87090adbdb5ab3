"""From format 1 to 2, by taking its steps again.

There a picture was the SHA-256 of a file, which stays its id, and a label was [class, the number
of the check that it answered, is_firm]. There was one field, and only the latest check was kept.
"""

import hashlib
import json
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from shotfit.archive.audit import audit, draw_sample
from shotfit.archive.audit.sequential import plan, risk_of
from shotfit.common.labels import NONE_OF_THESE
from shotfit.datasets.projects import NONE, SKIPPED, settings_in
from shotfit.predictions.rows import Row
from shotfit.project.labels import Label, Labels, Named, class_item
from shotfit.tabular.text import loose

_TABLES = "classes", "labels", "files", "steps", "guesses"


def migrate(
    connection: sqlite3.Connection, create_tables: Callable[[sqlite3.Connection], None]
) -> None:
    def insert(table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    settings = settings_in(connection)
    old = {t: connection.execute(f"SELECT * FROM {t} ORDER BY rowid").fetchall() for t in _TABLES}
    for table in ("settings", *_TABLES):
        connection.execute(f"DROP TABLE {table}")
    create_tables(connection)
    insert("fields", [(1, "label", False, False)])
    insert("field_names", [(1, "label")])

    check = settings.pop("check", None)
    state: dict[str, dict[Any, Any]] = {"classes": {}, "labels": {}, "imported": {}}
    pictures = {row[0] for table in ("labels", "files", "guesses") for row in old[table]}
    made, answers, present = Counter[int](), {}, None
    for id, key, title, stored, stage in old["steps"]:
        changes = json.loads(stored)
        pictures |= {picture for table, picture, *_ in changes if table == "labels"}
        made.update(id for table, id, before, _ in changes if table == "classes" and not before)
        if stage == "undone" and present is None:
            present = {table: dict(rows) for table, rows in state.items()}
        steps = _taken_again(title, changes, state) if stage else []
        insert("steps", [(id, key, title, stage or "dropped", json.dumps(steps))])
        for table, picture, _, new in changes if check and stage == "done" else ():
            if table == "labels" and new and new[1] == check["number"]:
                answers[picture] = new[0]
    state = present or state
    # The tables have the last word, and the steps tell only what they lack.
    classes, labels = ({k: rows[0] for k, rows in state[t].items() if rows} for t in _TABLES[:2])
    state["classes"] = {
        i: [(*own, classes.get(i, Named(*own)).former)] for i, *own in old["classes"]
    }
    state["labels"] = {
        p: [Label(id, True, "", "", p in labels and labels[p].is_imported, is_firm)]
        for p, id, _, is_firm in old["labels"]
    }
    for table, keyed in state.items():
        insert(table, ((1, key, *row) for key, rows in keyed.items() for row in rows))
    connection.execute("DELETE FROM sqlite_sequence")
    insert("sqlite_sequence", [("classes", max([0, *made, *state["classes"]]))])
    insert("pictures", ((picture, None, None, None) for picture in pictures))
    insert("hashes", ((picture, picture) for picture in pictures))
    insert("files", ((path, id, "", b"", "", size, None) for id, path, size in old["files"]))

    if check:
        stands = _fingerprint(old, check) == check["taught"]
        if stands:
            answers = {p: id for p, id, number, _ in old["labels"] if number == check["number"]}
        # Ids were used again, so once the check was out of date such a one may be another class.
        unsure = set() if stands else {id for id, times in made.items() if times > 1}
        guesses = [(p, SKIPPED if c in unsure else c, *rest) for p, c, *rest in old["guesses"]]
        taught = sum(n != check["number"] and c != SKIPPED for _, c, n, _ in old["labels"])
        named = {id: Named(*rows[0]) for id, rows in state["classes"].items()}
        check |= {"stands": stands, "labels": taught, "successors": Labels(named, {}).successors}
        for table, rows in _check_tables(check, guesses, answers).items():
            insert(table, rows)
    settings.pop("tuned", None)  # What a tuned model's check assured is among the guesses.
    settings |= {"written": "migration", "edition": "000000", "precision": "int8"}
    insert("settings", ((name, json.dumps(value)) for name, value in settings.items()))


def _check_tables(
    check: dict[str, Any], guesses: list[Any], answers: dict[str, int]
) -> dict[str, list[Any]]:
    """A check of a fixed size keeps its verdict. An open one goes on, to stop by itself."""
    number, count, target = check["number"], check["count"], check["target"]
    may_be_ok = [g for g in guesses if g[1] != NONE and g[3] != "like none"]
    answered = list(takewhile(lambda guess: guess[0] in answers, guesses[:count]))
    pairs = ((answers[picture], id) for picture, id, *_ in answered)
    are_right = [len({check["successors"].get(id, id) for id in pair}) == 1 for pair in pairs]
    risk, kept, verdicts = None, answered, [(1, False, True, len(answered), 0, "[]", "")]
    if len(answered) == count:
        passed, line, mistakes = _verdict(guesses, are_right, target)
        asked = {picture for picture, *_ in answered}
        kept = answered + [g for g in may_be_ok if g[0] not in asked and g[2] >= line]
        verdicts = [(1, passed, False, count, mistakes, "[]", "")]
    elif (
        check["stands"] and may_be_ok
    ):  # Its line is drawn from the confidences alone, as for a new one.
        risk, doubts = risk_of(number), sorted(1 - guess[2] for guess in may_be_ok)
        most = doubts[plan(doubts, target, risk).covered - 1]
        kept, answered, verdicts = [g for g in may_be_ok if 1 - g[2] <= most], [], []
    given = zip(answered, are_right, strict=False)
    return {
        "guess_sets": [(1, 1, number, risk, "", 0.0, check["labels"], check["newest_class"])],
        "checks": [(1, 1, target, "", "")],
        "guesses": [(1, *guess[:3], "[]") for guess in kept],
        "answers": [
            (1, g[0], answers[g[0]], is_right, "", "", "[]", "[]") for g, is_right in given
        ],
        "verdicts": verdicts,
    }


def _verdict(guesses: list[Any], are_right: list[bool], target: float) -> tuple[bool, float, int]:
    """That of `audit`, on rows that are named so that it draws them in the guesses' order."""
    blank = [Row(str(number), "guess", 0.0, "unsure") for number in range(len(guesses))]
    order = zip(draw_sample(blank, len(blank)), guesses, strict=True)
    rows = [
        replace(row, confidence=confidence, reason="like none" if id == NONE else reason)
        for row, (_, id, confidence, reason) in order
    ]
    given = zip(rows, are_right, strict=False)
    answers = {row.path: "guess" if is_right else NONE_OF_THESE for row, is_right in given}
    found = audit(rows, answers, len(answers), target=target)
    passed = found.assured > 0 or (found.checked == len(rows) and found.accuracy >= target)
    return passed, math.inf if found.line is None else found.line, found.mistakes


def _taken_again(title: str, changes: list[Any], state: dict[str, dict[Any, Any]]) -> list[Any]:
    """Apply an old step to `state`, and give its changes as they are now written."""
    steps = []

    def change(table: str, key: object, *rows: Sequence[object]) -> None:
        if state[table].get(key, ()) != rows:
            steps.append((1, table, key, state[table].get(key, ()), rows))
            state[table][key] = rows

    classes, is_import = state["classes"], title.startswith("Took")
    for table, key, _, new in changes:
        if table == "classes" and new:
            own = classes[key][0] if classes.get(key) else Named(*new)
            own = own.formerly(loose(own.label)) if own.label != new[0] else own
            change(table, key, own._replace(label=new[0], text=new[1]))
            if title == "Took the list of classes":
                change("imported", class_item(new[0]), [new[1]])
        elif table == "classes":
            gone = classes[key][0]
            change(table, key)
            for id, rows in list(classes.items()):
                if rows and title == f"Merged “{gone.label}” into “{rows[0].label}”":
                    change(table, id, rows[0].joined_by(key, gone))
        elif new:
            is_imported = is_import or (
                title.startswith("Merged") and state[table][key][0].is_imported
            )
            change(table, key, Label(new[0], True, "", "", is_imported, new[2]))
            if is_import:
                name = classes[new[0]][0].label if new[0] else NONE_OF_THESE
                change("imported", key, [loose(name)])
        else:
            change(table, key)
    return steps


def _fingerprint(old: dict[str, list[Any]], check: dict[str, Any]) -> str:
    """Of what the model learned from, which was not the check's answers."""
    texts = sorted((id, text) for id, _, text in old["classes"] if id <= check["newest_class"])
    taught = sorted((p, c) for p, c, n, _ in old["labels"] if c != SKIPPED and n != check["number"])
    return hashlib.sha256(ascii((texts, taught)).encode()).hexdigest()
