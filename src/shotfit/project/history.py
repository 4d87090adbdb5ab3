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
from shotfit.project.definitions import Definition, ProjectDraft
from shotfit.project.labels import Label, Labels, Named
from shotfit.tabular.text import loose

Rows = Sequence[Sequence[Any]]
Change = tuple[int, str, Any, Rows, Rows]  # field, table, key, and its rows before and after

_KEYS = {"classes": "id", "labels": "picture", "imported": "item"}  # as in `Labels`


@dataclass(frozen=True)
class Step:
    id: int
    title: str


class History:
    """The fields with their labels, and the one line of steps that led to them.

    Attributes:
        touched: The pictures whose labels the latest change was to.
        touched_fields: The ids of the fields that it was in.
    """

    def __init__(self, database: Database, who: str) -> None:
        self.database, self.who = database, who
        self.touched: list[str] = []
        self.touched_fields: list[int] = []
        # So that no id is used twice, even after a backup is restored:
        self._newest_class = self._newest_field = 0

    def definitions(self) -> dict[int, Definition]:
        """Of every field that there has been, the oldest first."""
        query = "SELECT * FROM fields ORDER BY id"
        found = self.database.cached(
            "fields", lambda c: {id: _value("fields", [row]) for id, *row in c.execute(query)}
        )
        self._newest_field = max([self._newest_field, *found])
        return found

    def names(self) -> list[tuple[int, str]]:
        """Every name that each field has had."""
        query = "SELECT * FROM field_names ORDER BY rowid"
        return self.database.cached("field names", lambda c: c.execute(query).fetchall())

    def removed_namesakes(self, field: int) -> set[int]:
        """The removed fields that have had one of this one's names."""
        names, fields = self.names(), self.definitions()
        own = {loose(name) for id, name in names if id == field}
        return {id for id, name in names if fields[id].is_removed and loose(name) in own} - {field}

    def labels(self, field: int) -> Labels:
        def read(connection: sqlite3.Connection) -> Labels:
            tables: dict[str, dict[Any, list[Any]]] = {table: {} for table in _KEYS}
            for table, rows in tables.items():
                query = f"SELECT * FROM {table} WHERE field = ? ORDER BY 2, 3"
                for _, key, *row in connection.execute(query, (field,)):
                    rows.setdefault(key, []).append(row)
            values = {t: {k: _value(t, r) for k, r in tables[t].items()} for t in _KEYS}
            own = self.definitions().get(field)
            return Labels(**values, multiple=bool(own and own.multiple))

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
    def step(self, key: str | None = None) -> Iterator[ProjectDraft]:
        with self.database.lock:
            fields, revision = self.definitions(), self.database.revision
            self.touched, self.touched_fields = [], []
            ids = count(self._newest_field + 1), count(self.newest_class() + 1)
            yield (draft := ProjectDraft(fields, self.labels, *ids, self.who))
            if self.database.revision != revision:
                raise ShotfitError("The project changed while it was being edited. Edit it again.")
            if not (changes := list(_differences(fields, draft))):
                return
            # A project always has a field, so making its first is nothing to undo.
            is_step = bool(fields) or len(changes) > 1
            with self._applying(changes, is_step) as connection:
                if is_step:
                    connection.execute("UPDATE steps SET state = 'dropped' WHERE state = 'undone'")
                    row = key, draft.title or draft.titles(), json.dumps(changes)
                    connection.execute("INSERT INTO steps VALUES (NULL, ?, ?, 'done', ?)", row)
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
                query = "SELECT changes FROM steps WHERE id = ?"
                changes = json.loads(connection.execute(query, (step.id,)).fetchone()[0])
            changes = [(*what, new, old) for *what, old, new in changes] if is_back else changes
            with self._applying(changes) as connection:
                state = "undone" if is_back else "done"
                connection.execute("UPDATE steps SET state = ? WHERE id = ?", (state, step.id))
            return step.title

    @contextmanager
    def _applying(
        self, changes: Sequence[Change], is_work: bool = True
    ) -> Iterator[sqlite3.Connection]:
        """What is in memory changes only once the disk has it."""
        fields, touched = dict(self.definitions()), dict.fromkeys(own[0] for own in changes)
        tables = {id: {t: dict(getattr(self.labels(id), t)) for t in _KEYS} for id in touched}
        with self.database.writing(is_work) as connection:
            for field, table, key, before, rows in changes:
                if table == "fields":
                    fields[field] = own = _value(table, rows)
                    connection.execute("REPLACE INTO fields VALUES (?, ?, ?, ?)", (field, *own))
                    connection.execute("REPLACE INTO field_names VALUES (?, ?)", (field, own.name))
                    continue
                is_known = "SELECT 1 FROM pictures WHERE id = ?"
                if table == "labels" and not (before or any(connection.execute(is_known, (key,)))):
                    raise ShotfitError("That picture is no longer in the archive. Reload the page.")
                query = f"DELETE FROM {table} WHERE field = ? AND {_KEYS[table]} = ?"
                connection.execute(query, (field, key))
                for row in rows:
                    query = f"INSERT INTO {table} VALUES (?, ?{', ?' * len(row)})"
                    connection.execute(query, (field, key, *row))
                if rows:
                    tables[field][table][key] = _value(table, rows)
                else:
                    tables[field][table].pop(key, None)
            yield connection
            neighbours = _neighbours(connection)
        cache = self.database.cache
        cache |= {"fields": fields, "steps": neighbours}
        cache.pop("field names", None)
        for id, own in tables.items():
            cache["labels", id] = Labels(**own, multiple=fields[id].multiple)
        self.touched = list(dict.fromkeys(key for _, t, key, *_ in changes if t == "labels"))
        self.touched_fields = list(touched)


def _value(table: str, rows: Rows) -> Any:
    if table == "labels":
        return tuple(Label(*row) for row in rows)
    if table == "fields":
        return Definition(rows[0][0], *map(bool, rows[0][1:]))
    return Named(*rows[0]) if table == "classes" else rows[0][0]


def _rows(table: str, value: Any) -> Rows:
    return [] if value is None else {"labels": value, "classes": [value]}.get(table, [[value]])


def _differences(fields: dict[int, Definition], draft: ProjectDraft) -> Iterator[Change]:
    for id, own in draft.fields.items():
        if (before := fields.get(id, own._replace(is_removed=True))) != own:
            yield id, "fields", None, [before], [own]
    for id, changed in draft.drafts.items():
        for table in _KEYS if id in fields or not draft.fields[id].is_removed else ():
            old, new = getattr(changed.start, table), getattr(changed.result(), table)
            for key in old | new:
                if old.get(key) != new.get(key):
                    yield id, table, key, _rows(table, old.get(key)), _rows(table, new.get(key))


def _neighbours(connection: sqlite3.Connection) -> tuple[Step | None, Step | None]:
    query = "SELECT id, title FROM steps WHERE state = ? ORDER BY id {} LIMIT 1"
    latest = connection.execute(query.format("DESC"), ("done",)).fetchone()
    following = connection.execute(query.format("ASC"), ("undone",)).fetchone()
    return latest and Step(*latest), following and Step(*following)
