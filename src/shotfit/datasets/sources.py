"""From the paths that a user gives to a dataset, or to a list of images."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from shotfit.common.errors import ShotfitError, collected_warnings, flag, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label
from shotfit.common.progress import counting
from shotfit.datasets.catalogues import read_catalogue
from shotfit.datasets.dataset import Dataset, SeveralLabelsError, join
from shotfit.datasets.exports import is_record_list
from shotfit.datasets.folders import read_folder
from shotfit.datasets.projects import is_project, read_project
from shotfit.datasets.splits import Split, read_split_file
from shotfit.images import cloud
from shotfit.images.formats import is_image
from shotfit.images.pages import warn_of_pages
from shotfit.images.walking import Sieve, identities
from shotfit.tabular.text import cannot_read


def read_dataset(
    sources: StrPath | Sequence[StrPath],
    split: Split,
    *,
    images: Path | None = None,
    columns: tuple[str, str] | None = None,
    encoding: str | None = None,
    near: Sequence[StrPath] = (),
    guesses: bool = False,
    cache: bool = True,
    multi_label: bool | None = False,
    field: str | None = None,
    classes: Iterable[Label] = (),
) -> Dataset:
    """Labelled images from folders, tables, split files and projects: the one reader of labels.

    Each file has the last label that a person gave it, or else the last guess, and is then among
    the dataset's `guessed`. Guesses come only from where they are named: a table of predictions,
    the column `shotfit label` to train on, or any source with `guesses`. Pictures that have moved
    since they were predicted are sought under `images` and `near`. Without `cache`, their
    fingerprints are neither looked up nor kept. With `multi_label`, labels are keywords; if it is
    None, they are where a cell lists several. Of a project, one `field` is read. Where a table
    has one of the `classes`, that is no list of keywords, and no other spelling of another of them.
    """
    names = set(map(str, classes))

    def read(path: Path, multi_label: bool) -> Dataset:
        if path.is_dir():
            return read_folder(
                path,
                split,
                columns,
                encoding,
                guesses,
                cache,
                multi_label=multi_label,
                classes=names,
            )
        if is_project(path):
            return read_project(path, images, field)
        if is_image(path):
            raise ShotfitError(f"{path} is one image. Give a folder of class folders, or a table.")
        if path.suffix.lower() == ".json" and not is_record_list(path, encoding):
            return read_split_file(path, split, images, encoding)
        reading = images, columns, encoding, near, guesses, cache
        return read_catalogue(path, split, *reading, multi_label=multi_label, classes=names)

    paths = [_existing(source) for source in _several(sources)]
    if not paths:
        raise ShotfitError("No data was given. Give a folder of class folders, or a table.")
    if field and not any(map(is_project, filter(Path.is_file, paths))):
        raise ShotfitError(
            f"{flag('field')} chooses a field of a project, and {listed(paths)} is none. For a "
            f"table's column, give {flag('columns')}."
        )

    def read_all(multi_label: bool) -> Dataset:
        found = [read(path, multi_label) for path in paths]
        return found[0] if len(found) == 1 else join(found)

    if multi_label is not None:
        return read_all(multi_label)
    try:
        with collected_warnings() as doubts:  # which may not hold of keywords
            data = read_all(False)
    except SeveralLabelsError:
        return read_all(True)
    for doubt in doubts:
        warn(doubt)
    return data


def read_labels(
    sources: StrPath | Sequence[StrPath], split: Split = "train", **reading: Any
) -> Dataset:
    """Only the labels that a person gave, which may be none. `reading` is as for `read_dataset`."""
    return read_dataset(sources, split, **reading, guesses=True).without_guesses()


def find_images(inputs: StrPath | Iterable[StrPath], *, download: bool = False) -> list[str]:
    """The files as given, and the images in the folders at any depth, each once.

    Those that a cloud drive keeps off the disk are counted in a warning, unless `download`.
    """
    given = [os.fspath(source) for source in _several(inputs)]
    if download:
        _download(given)
    found: dict[str, str] = {}
    sieve = Sieve()
    for name, path in [(name, _existing(name)) for name in given]:
        images = sieve.names_under(path) if path.is_dir() else [name]
        for image, file in identities(images):
            found.setdefault(file, image)
    if not found:
        raise ShotfitError(
            f"There are no images in {listed(given) or 'an empty list'}. "
            f"Give image files, or folders that hold them. {sieve.summary()}".strip()
        )
    if passed_over := sieve.summary():
        warn(passed_over)
    warn_of_pages(found.values())
    return list(found.values())


def _download(given: Sequence[str]) -> None:
    sieve = Sieve()
    for path in map(Path, given):
        list(sieve.under(path) if path.is_dir() else sieve.images([path]))
    with counting("Downloading") as progress:
        for file, reason in cloud.download(sieve.in_cloud, progress).items():
            warn(f"Cannot download {file}: {reason}")


def _several(sources: StrPath | Iterable[StrPath]) -> Iterable[StrPath]:
    return [sources] if isinstance(sources, str | os.PathLike) else sources


def _existing(source: StrPath) -> Path:
    if source == "":  # Path would take it for the working folder.
        raise ShotfitError("One of the paths is empty. Give a file or a folder.")
    try:
        Path(source).stat()
    except OSError as error:
        raise cannot_read(source, error) from error
    return Path(source)
