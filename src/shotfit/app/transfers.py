"""Labels on their way in and out: from folders and tables, and to folders, tags and downloads."""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from shotfit.app.bodies import MOST_TABLE, as_json, read_body
from shotfit.app.calls import calls, field_of
from shotfit.archive import sorting, tagging
from shotfit.archive.naming import portable
from shotfit.common.errors import ShotfitError
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.folders import unchecked as sorted_by_guess
from shotfit.datasets.sources import read_dataset
from shotfit.images.walking import images_under, listing
from shotfit.project import Field
from shotfit.project.field import Taken

Query = Mapping[str, str]
Transfer = Callable[[Field, Path, Query], Response]


def subfolders(field: Field) -> list[str]:
    """The names that `take_subfolders` would use."""
    return [folder.name for folder in _class_folders(field)]


def take_subfolders(field: Field) -> Taken:
    """Label each picture with the name of the folder that it is in."""
    labels = {str(file): own.name for own in _class_folders(field) for file in images_under(own)}
    if not labels:
        raise ShotfitError("The archive has no subfolders with pictures.")
    guessed = frozenset(sorted_by_guess(labels))
    return field.take_labels(replace(Dataset.of(labels, labels.values()), guessed=guessed))


def outlook(field: Field) -> dict[str, int | str]:
    """How many of the archive's files would get a class, and a free place to sort them into."""
    rows, first = field.rows(unchecked=True), field.project.folders[0]
    names = (f"{first.name} sorted{f' {n}' if n > 1 else ''}" for n in itertools.count(1))
    statuses = [row.status for row in rows if row.has_class]
    return {
        "files": len(rows),
        "assured": len(statuses) - statuses.count("unsure"),  # with the user's own
        "with_unchecked": len(statuses),
        "folder": str(next(p for p in map(field.project.path.with_name, names) if not p.exists())),
    }


def sort_into(
    field: Field, folder: str, link: bool = False, unchecked: bool = False
) -> Counter[str]:
    """Copy the files into a folder for each class, and count what became of them."""
    if "\0" in folder or not (place := Path(os.path.expanduser(folder.strip()))).is_absolute():  # noqa: PTH111
        raise ShotfitError(f"Give the folder's whole path, such as {outlook(field)['folder']}.")
    with _task(field) as progress:
        rows, archive = field.rows(unchecked), field.project.folders
        done = sorting.sort_images(rows, place, link=link, progress=progress, archive=archive)
    return Counter(done.outcomes.values())


def tag_files(field: Field, unchecked: bool = False) -> tagging.TaggedSidecars:
    with _task(field):
        return tagging.tag_sidecars(field.rows(unchecked))


def _model(field: Field, file: Path, _: Query) -> Response:
    field.save_model(model := file.with_name("model.shotfit"))
    return _download(model)


def _table(field: Field, file: Path, query: Query) -> Response:
    field.save_table(table := file.with_name("labels.csv"), "unchecked" in query)
    return _download(table)


def _report(field: Field, file: Path, _: Query) -> Response:
    field.save_report(report := file.with_name("report.html"))
    return _download(report)


def _page(field: Field, file: Path, _: Query) -> Response:
    pictures = field.save_page(page := file.with_name("page.html"))
    return _download(page, pictures=pictures)


def _answers(field: Field, file: Path, query: Query) -> Response:
    return as_json(field.take_answers(file, query.get("who", "")))


def _tagged(field: Field, file: Path, query: Query) -> Response:
    with _task(field):
        rows, copy = field.rows("unchecked" in query), file.with_name(f"copy of {file.name}")
        done = tagging.tag_table(rows, file, copy, images=_root(field), column=query.get("image"))
    return _download(copy, labelled=done.labelled, unmatched=len(done.unmatched))


def _labels(field: Field, file: Path, query: Query) -> Response:
    is_named = "image" in query or "label" in query
    columns = (query.get("image", "image"), query.get("label", "label")) if is_named else None
    root, near = _root(field), field.project.folders
    known = read_dataset(file, "train", images=root, columns=columns, near=near, guesses=True)
    return as_json(field.take_labels(known))


def _class_folders(field: Field) -> list[Path]:
    folders = (sub for folder in field.project.folders for sub in listing(folder)[0])
    return [folder for folder in folders if any(images_under(folder))]


def _root(field: Field) -> Path:
    """The folder from which a catalogue's names start."""
    folders = field.project.folders
    return Path(os.path.commonpath([own for own in folders if own.drive == folders[0].drive]))


@contextmanager
def _task(field: Field) -> Iterator[Callable[[int, int], None]]:
    def report(done: int, total: int) -> None:
        field.project.task = done, total

    with field.project.database.lock:
        if field.project.task:
            raise ShotfitError("Files are being written already. Wait until that is done.")
        report(0, 0)
    try:
        yield report
    finally:
        field.project.task = None


def _download(file: Path, **counts: int) -> Response:
    headers = {f"x-{name}": str(count) for name, count in counts.items()}
    return Response(file.read_bytes(), 200, headers, "application/octet-stream")


def _route(path: str, transfer: Transfer) -> Route:
    """`transfer` is given the request's body as a file, under the query's `name`."""

    def run(field: Field, body: bytes, query: Query) -> Response:
        side = field.project.database.folder()  # whose next opening clears what a kill leaves
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=side) as folder:
            (file := Path(folder, portable(query.get("name", "table.csv")))).write_bytes(body)
            try:
                return transfer(field, file, query)
            except ShotfitError as error:  # The user knows the file by its name alone.
                raise ShotfitError(str(error).replace(str(file), file.name)) from error

    async def endpoint(request: Request) -> Response:
        body = await read_body(request, MOST_TABLE)
        return await run_in_threadpool(run, field_of(request), body, request.query_params)

    return Route(f"/files{path}", endpoint, methods=["POST"])


ROUTES = [
    *calls(outlook, sort_into, tag_files, subfolders, take_subfolders),
    _route("/model", _model),
    _route("/table", _table),
    _route("/tagged", _tagged),
    _route("/labels", _labels),
    _route("/report", _report),
    _route("/page", _page),
    _route("/answers", _answers),
]
