"""From format 1 to 2, by taking its steps again.

There a picture was the SHA-256 of a file, which stays its id, and a label was [class, the number
of the check that it answered, is_firm]. There was one field, and only the latest check was kept.
"""

import hashlib
import json
import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from shotfit.common.files import cache_folder
from shotfit.common.labels import NONE_OF_THESE
from shotfit.datasets.projects import SKIPPED, settings_in
from shotfit.project.labels import Label, Named, class_item
from shotfit.tabular.text import loose

_TABLES = "classes", "labels", "files", "steps", "guesses"


def migrate(
    connection: sqlite3.Connection,
    create_tables: Callable[[sqlite3.Connection], None],
    project: Path,
    side_folder: Callable[[], Path],
) -> None:
    def insert(table: str, rows: Iterable[Sequence[object]]) -> None:
        for row in rows:
            connection.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", row)

    settings = settings_in(connection)
    old = {t: connection.execute(f"SELECT * FROM {t} ORDER BY rowid").fetchall() for t in _TABLES}
    for table in ("settings", *_TABLES):
        connection.execute(f"DROP TABLE {table}")
    create_tables(connection)
    insert("fields", [(1, "label", False)])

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
        insert("steps", [(id, 1, key, title, stage or "dropped", json.dumps(steps))])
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
    insert("files", ((path, picture, "", b"", "", size) for picture, path, size in old["files"]))

    if check:
        insert("guess_sets", [(1, 1, check["taught"], check["newest_class"], "[]")])
        insert("checks", [(1, 1, check["count"], check["target"], "", "")])
        stands = _fingerprint(old, check) == check["taught"]
        if stands:
            answers = {p: id for p, id, number, _ in old["labels"] if number == check["number"]}
        # Ids were used again, so once the check was out of date such a one may be another class.
        unsure = set() if stands else {id for id, times in made.items() if times > 1}
        insert(
            "guesses", ((1, p, SKIPPED if c in unsure else c, *r) for p, c, *r in old["guesses"])
        )
        if answers.keys() >= {guess[0] for guess in old["guesses"][: check["count"]]}:
            insert("answers", ((1, picture, id, "", "") for picture, id in answers.items()))
        elif not stands:  # It was given up.
            insert("verdicts", [(1, False, None, 0, 0, 0, 0, None, None, None)])
    if tuned := settings.pop("tuned", None):
        settings["tuned 1"] = tuned
        cached = cache_folder() / "teach" / hashlib.sha256(os.fsencode(project)).hexdigest()[:16]
        for model in cached.glob(f"{tuned[:16]}-*.shotfit"):
            shutil.copyfile(model, side_folder() / model.name)
    settings |= {"written": "migration", "edition": "000000"}
    insert("settings", ((name, json.dumps(value)) for name, value in settings.items()))


def _taken_again(title: str, changes: list[Any], state: dict[str, dict[Any, Any]]) -> list[Any]:
    """Apply an old step to `state`, and give its changes as they are now written."""
    steps = []

    def change(table: str, key: object, *rows: Sequence[object]) -> None:
        if state[table].get(key, ()) != rows:
            steps.append((table, key, state[table].get(key, ()), rows))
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
