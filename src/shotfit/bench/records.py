"""What a benchmark keeps in its folder. docs/benchmarks.md lists the files."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from shotfit.common.errors import ShotfitError, warn
from shotfit.common.files import cannot_write, check_writable, write_atomically
from shotfit.tabular.tables import find_table
from shotfit.tabular.writing import Csv

FORMAT = 2  # format 1 has no `data_digest`, and its ids know images by path, size and time


class Ids(NamedTuple):
    run: str
    model: str


@dataclass(frozen=True, kw_only=True)
class Record:
    """One run. Shares are from 0 to 1."""

    protocol: str
    data: str
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    adaptation: str = ""
    shots: int | str | None
    seed: int
    status: str = "ok"
    accuracy: float | None = None
    macro_f1: float | None = None
    base: float | None = None
    novel: float | None = None
    harmonic_mean: float | None = None
    images: int = 0
    unreadable: int = 0
    parameters: int | None = None
    seconds: float | None = None
    fit_seconds: float | None = None
    test_seconds: float | None = None
    peak_memory_mb: int | None = None
    error: str = ""
    source: str = ""
    saved_model: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    adaptation_settings: dict[str, str] = field(default_factory=dict)
    adaptation_options: dict[str, Any] | None = None
    swept: dict[str, str] = field(default_factory=dict)
    backbone: str
    recipe: str
    precision: str = ""
    device: str = ""
    template: list[str] = field(default_factory=list)
    split: str = "test"
    limit: int | None = None
    official: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    started: str = ""
    run: str = ""
    model: str = ""
    data_digest: str = ""


@dataclass(frozen=True)
class Folder:
    """Each run's record is its own file, written last, so no failure can lose another's."""

    path: Path

    def prepare(self) -> None:
        if (table := self.path / "results.csv").exists() and not (self.path / "runs").is_dir():
            raise ShotfitError(f"{table} has no runs beside it to match. Choose another --out.")
        for name in "runs", "models":
            make_folder(self.path / name)
        check_writable(table)

    def model(self, model_id: str) -> Path:
        return self.path / "models" / f"{model_id}.shotfit"

    def file(self, run: str, name: str) -> Path:
        return self.path / "runs" / run / name

    def keep(self, record: Record) -> None:
        content = json.dumps({"format_version": FORMAT, **asdict(record)}, indent=1)
        make_folder((path := self.file(record.run, "run.json")).parent)
        write_atomically(path, content.encode())

    def rename(self, old: Ids, new: Ids) -> None:
        """Give a model and a run their new ids, each in one step, if they have the old ones."""
        runs = self.path / "runs"
        pairs = (self.model(old.model), self.model(new.model)), (runs / old.run, runs / new.run)
        for source, target in pairs:
            if source.exists() and not target.exists():
                try:
                    source.rename(target)
                except OSError as error:
                    raise cannot_write(target, error) from error

    def records(self) -> dict[str, Record]:
        """By id, oldest first."""
        read = [record for path in self.path.glob("runs/*/run.json") if (record := _read(path))]
        return {record.run: record for record in sorted(read, key=lambda r: (r.started, r.run))}

    def read(self, run: str, name: str, *columns: str) -> list[dict[str, str]]:
        """The rows of one of a run's tables, or none if it has no such table."""
        path = self.file(run, name)
        table = find_table(path, "utf-8", *([key] for key in columns)) if path.exists() else None
        return [row for _, row in table.records({key: [key] for key in columns})] if table else []

    def write_results(self, records: Sequence[Record]) -> None:
        names = short_names(record.data for record in records)
        rows = [
            asdict(replace(record, data=names[record.data])) | {"data_path": record.data}
            for record in records
        ]
        self.publish("results.csv", as_csv([*_COLUMNS, "data_path"], rows))

    def publish(self, name: str, content: bytes) -> None:
        """Write a table or a plot. An earlier one that somebody has edited is set aside."""
        path, log = self.path / name, self.path / ".written"
        make_folder(path.parent)
        try:
            with log.open("a+b") as file:  # first, so that a kill leaves no file unlisted
                file.seek(0)
                ours = file.read()
                if (checksum := _checksum(content)) not in ours:
                    file.write(checksum + b"\n")
        except OSError as error:
            raise cannot_write(log, error) from error
        write_atomically(
            path, content, is_replaceable=lambda old: _checksum(old.read_bytes()) in ours
        )


_COLUMNS = [spec.name for spec in fields(Record)]


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> bytes:
    form = Csv(columns)
    lines = [form.encode({name: _cell(row[name]) for name in columns}) for row in rows]
    return form.header + b"".join(lines)


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    make_folder(path.parent)
    write_atomically(path, as_csv(columns, rows))


def short_names(places: Iterable[str]) -> dict[str, str]:
    """For each path, the shortest ending that is no other's. A split file takes its folder."""
    parts = {place: Path(place).parts for place in places}
    names = {}
    for place, own in parts.items():
        length = 2 if place.lower().endswith(".json") else 1
        others = [other for key, other in parts.items() if key != place]
        while length < len(own) and any(other[-length:] == own[-length:] for other in others):
            length += 1
        names[place] = Path(*own[-length:]).as_posix()
    return names


def placeless(paths: Sequence[str]) -> list[str]:
    """The paths without the folder that they share, spelled alike on every system."""
    plain = [path.replace("\\", "/") for path in paths]
    start = os.path.commonprefix(plain).rfind("/") + 1  # noqa: RUF071
    return [path[start:] for path in plain]


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest()[:16].encode()


def _cell(value: object) -> object:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return round(value, 6) if isinstance(value, float) else value


def _read(path: Path) -> Record | None:
    try:
        saved = json.loads(path.read_bytes())
        if saved.pop("format_version") > FORMAT:
            raise ShotfitError(f"{path} is from a newer shotfit. Upgrade shotfit.")
        return Record(**saved | {"run": path.parent.name})
    except (OSError, ValueError, AttributeError, KeyError, TypeError):
        warn(f"{path} is damaged, so that run counts as not done.")
        return None
