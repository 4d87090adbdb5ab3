"""Steps: each is on the disk before it counts, and can be undone."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from shotfit.common.errors import ShotfitError
from shotfit.project.database import Database
from shotfit.project.labels import Draft, Label, Labels, Named

Rows = Sequence[Sequence[Any]]
Change = tuple[str, Any, Rows, Rows]  # the table, the key, and its rows before and after

_KEYS = {"classes": "id", "labels": "picture", "imported": "item"}  # as in `Labels`


@dataclass(frozen=True)
class Step:
    id: int
    title: str


class History:
    """Every field's labels, and the one line of steps that led to them.

    Attributes:
        touched: The pictures whose labels the latest change was to.
    """

    def __init__(self, database: Database, who: str) -> None:
        self.database, self.who = database, who
        self.touched: list[str] = []
        self._newest_class = 0  # so that no id is used twice, even after a backup is restored

    def labels(self, field: int) -> Labels:
        def read(connection: sqlite3.Connection) -> Labels:
            tables: dict[str, dict[Any, list[Any]]] = {table: {} for table in _KEYS}
            for table, rows in tables.items():
                query = f"SELECT * FROM {table} WHERE field = ? ORDER BY 2, 3"
                for _, key, *row in connection.execute(query, (field,)):
                    rows.setdefault(key, []).append(row)
            return Labels(*({k: _value(t, r) for k, r in tables[t].items()} for t in _KEYS))

        return self.database.cached(("labels", field), read)

    def neighbours(self) -> tuple[Step | None, Step | None]:
        """The steps that `travel` would undo and redo."""
        return self.database.cached("steps", _neighbours)

    def state_of(self, key: str | None) -> str | None:
        """Of the latest step with this key, if there is one: "done", "undone" or "dropped"."""
        with self.database.reading() as connection:
            query = "SELECT state, max(id) FROM steps WHERE key = ?"
            state: str | None = connection.execute(query, (key,)).fetchone()[0]
            return state

    def newest_class(self) -> int:
        with self.database.reading() as connection:
            (stored,) = connection.execute("SELECT max(seq) FROM sqlite_sequence").fetchone()
        self._newest_class = max(self._newest_class, stored or 0)
        return self._newest_class

    @contextmanager
    def step(self, field: int, multiple: bool, key: str | None = None) -> Iterator[Draft]:
        with self.database.lock:
            start, self.touched = self.labels(field), []
            yield (draft := Draft(start, multiple, count(self.newest_class() + 1), self.who))
            if self.labels(field) is not start:
                raise ShotfitError("The field changed while it was being edited. Edit it again.")
            if changes := list(_differences(start, draft.result())):
                with self._applying(field, changes) as connection:
                    connection.execute("UPDATE steps SET state = 'dropped' WHERE state = 'undone'")
                    row = field, key, draft.title, json.dumps(changes)
                    connection.execute("INSERT INTO steps VALUES (NULL, ?, ?, ?, 'done', ?)", row)
                self.newest_class()

    def travel(self, is_back: bool, expected: int | None) -> str | None:
        """Undo or redo a step, and give its title."""
        with self.database.lock:
            step = self.neighbours()[not is_back]
            if expected is not None and (step is None or step.id != expected):
                raise ShotfitError("Something else was decided meanwhile. Look, and try again.")
            if step is None:
                return None
            with self.database.reading() as connection:
                query = "SELECT field, changes FROM steps WHERE id = ?"
                field, stored = connection.execute(query, (step.id,)).fetchone()
                changes = json.loads(stored)
            changes = [(t, key, new, old) for t, key, old, new in changes] if is_back else changes
            with self._applying(field, changes) as connection:
                state = "undone" if is_back else "done"
                connection.execute("UPDATE steps SET state = ? WHERE id = ?", (state, step.id))
            return step.title

    @contextmanager
    def _applying(self, field: int, changes: Sequence[Change]) -> Iterator[sqlite3.Connection]:
        """What is in memory changes only once the disk has it."""
        tables = {table: dict(getattr(self.labels(field), table)) for table in _KEYS}
        with self.database.writing() as connection:
            for table, key, before, rows in changes:
                is_known = "SELECT 1 FROM pictures WHERE id = ?"
                if table == "labels" and not (before or any(connection.execute(is_known, (key,)))):
                    raise ShotfitError("That picture is no longer in the archive. Reload the page.")
                query = f"DELETE FROM {table} WHERE field = ? AND {_KEYS[table]} = ?"
                connection.execute(query, (field, key))
                for row in rows:
                    query = f"INSERT INTO {table} VALUES (?, ?{', ?' * len(row)})"
                    connection.execute(query, (field, key, *row))
                if rows:
                    tables[table][key] = _value(table, rows)
                else:
                    tables[table].pop(key, None)
            yield connection
            neighbours = _neighbours(connection)
        self.database.cache |= {("labels", field): Labels(**tables), "steps": neighbours}
        self.touched = [key for table, key, *_ in changes if table == "labels"]


def _value(table: str, rows: Rows) -> Any:
    if table == "labels":
        return tuple(Label(*row) for row in rows)
    return Named(*rows[0]) if table == "classes" else rows[0][0]


def _rows(table: str, value: Any) -> Rows:
    return [] if value is None else {"labels": value, "classes": [value]}.get(table, [[value]])


def _differences(before: Labels, after: Labels) -> Iterator[Change]:
    for table in _KEYS:
        old, new = getattr(before, table), getattr(after, table)
        for key in old | new:
            if old.get(key) != new.get(key):
                yield table, key, _rows(table, old.get(key)), _rows(table, new.get(key))


def _neighbours(connection: sqlite3.Connection) -> tuple[Step | None, Step | None]:
    query = "SELECT id, title FROM steps WHERE state = ? ORDER BY id {} LIMIT 1"
    latest = connection.execute(query.format("DESC"), ("done",)).fetchone()
    following = connection.execute(query.format("ASC"), ("undone",)).fetchone()
    return latest and Step(*latest), following and Step(*following)
