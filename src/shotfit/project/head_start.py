"""Labels that the owner has already: in folders, in tables, or in the pictures' own keywords."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset, Keywords
from shotfit.datasets.projects import has_field
from shotfit.datasets.sources import read_dataset
from shotfit.images.decoding import name_of
from shotfit.project import pictures
from shotfit.project.definitions import FIRST_NAME
from shotfit.project.drafts import Draft
from shotfit.project.folders import is_within
from shotfit.project.keywords.drafts import KeywordDraft, as_said
from shotfit.project.pictures import File
from shotfit.tabular.text import loose

if TYPE_CHECKING:
    from shotfit.project.field import Field
    from shotfit.project.project import Project

Report = Callable[[int, int], None]  # of the files done, and their total


@dataclass(frozen=True)
class Taken:
    """What became of the labels that were to be taken. A picture's keywords count as one."""

    labels: int
    decided: int  # that were taken before, or whose pictures keep a decision made in the project
    lost: int  # whose pictures cannot be read
    guessed: int  # that are a model's, which nobody has accepted


class _Source:
    """A person's labels for one field, on their way from files to pictures."""

    def __init__(self, known: Dataset) -> None:
        self.data = known.without_guesses()
        real = cache(lambda folder: Path(folder).resolve())
        parts = (os.path.split(name_of(image)) for image in self.data.images)
        self.places = {str(real(folder) / name): at for at, (folder, name) in enumerate(parts)}
        self._guessed = len(known) - len(self.data)

    def key(self, files: Mapping[str, File]) -> str:
        here = ((files[path].picture, at) for path, at in self.places.items() if path in files)
        if self.data.keywords is None:
            return _digest(sorted({p: self._class(at) for p, at in here}.items()))
        return _digest(sorted((picture, self.data.labels_of(at)) for picture, at in here))

    def take(self, draft: Draft, files: Mapping[str, File], folders: Sequence[Path]) -> Taken:
        rows = [(p, files[p].picture, at) for p, at in self.places.items() if p in files]
        if isinstance(draft, KeywordDraft):
            taken = self._take_keywords(draft, rows, folders)
        else:
            taken = self._take_classes(draft, rows, folders)
        count = len({picture for _, picture, _ in rows})
        return Taken(taken, count - taken, len(self.places) - len(rows), self._guessed)

    def _take_classes(
        self, draft: Draft, rows: Sequence[tuple[str, str, int]], folders: Sequence[Path]
    ) -> int:
        if self.data.keywords is not None:
            raise ShotfitError("These are keywords, and the field takes one label a picture.")
        names = [loose(str(self._class(at).label)) for *_, at in rows]
        # A file whose folder is its label cannot be out of date, and so needs no name.
        are_current = draft.up_to_date(
            ("" if said in map(loose, Path(path).parts[:-1]) else _name(path, folders), id, said)
            for (path, id, _), said in zip(rows, names, strict=True)
        )
        given: dict[str, Class] = {}
        disputed = {}
        for (path, id, at), said, is_current in zip(rows, names, are_current, strict=True):
            if is_current and loose(str(given.setdefault(id, self._class(at)).label)) != said:
                disputed[id] = path
        if disputed:
            warn(
                f"Copies of {listed(disputed.values())} have other labels, so none of theirs is "
                "taken. Give each such picture one label."
            )
        return draft.take({id: own for id, own in given.items() if id not in disputed})

    def _take_keywords(
        self, draft: KeywordDraft, rows: Sequence[tuple[str, str, int]], folders: Sequence[Path]
    ) -> int:
        data = self.data
        if data.keywords is None:  # One label says nothing of the others.
            data = data.as_keywords()
            data = replace(
                data, keywords=tuple(Keywords(has, has) for has, *_ in data.keywords or ())
            )
        keywords, names = data.keywords or (), [loose(str(own.label)) for own in data.classes]
        said = ((_name(path, folders), id, as_said(keywords[at], names)) for path, id, at in rows)
        given: dict[str, Keywords] = {}
        for (_, id, at), is_current in zip(rows, draft.up_to_date(said), strict=True):
            if is_current and (new := keywords[at]) != (old := given.setdefault(id, new)):
                given[id] = Keywords(old.has | new.has, old.asked | new.asked)
        return draft.take_keywords(given, data.classes)

    def _class(self, at: int) -> Class:
        return self.data.classes[self.data.targets[at]]


def take_labels(
    field: "Field", known: StrPath | Dataset, classes: Sequence[Class], once: bool
) -> Taken:
    project = field.project

    def is_wanted(key: str) -> bool:
        return not (once and project.history.state_of(key) in ("undone", "dropped"))

    if not isinstance(known, Dataset):
        known = read_dataset(
            known,
            "train",
            guesses=True,
            near=project.folders,
            multi_label=field.multiple,
            field=field.name if has_field(known, field.name) else None,
            classes=[*field.classes, *(own.label for own in classes)],
        )
    files = _identified(project, [source := _Source(known)])
    if is_wanted(key := _digest(classes)):
        with field.edit(key) as draft:
            draft.take_classes(classes)
    taken = Taken(0, len(files), len(source.places) - len(files), len(known) - len(source.data))
    if is_wanted(key := source.key(files)):
        with field.edit(key) as draft:
            taken = source.take(draft, files, _folders(project))
    project.look_again()
    return taken


def take_fields(
    project: "Project", known: Mapping[str, Dataset], progress: Report | None
) -> dict[str, Taken]:
    sources = {name: _Source(data) for name, data in known.items()}
    files, taken = _identified(project, list(sources.values()), progress), {}
    with project.edit() as draft:
        kinds = {(loose(name), own.data.keywords is not None) for name, own in sources.items()}
        unwanted = (own for own in project.fields() if (own.name, own.multiple) not in kinds)
        unused = [field.id for field in unwanted if sources and _is_unused(field)]
        # It is set aside first, since one of the new fields may want its name for another kind.
        draft.fields |= {id: draft.fields[id]._replace(is_removed=True) for id in unused}
        for name, source in sources.items():
            multiple = source.data.keywords is not None
            if (id := draft.find(name)) is None:
                id = draft.add_field(name, multiple)
            elif multiple:
                draft.fields[id].check_kind(multiple)
            taken[name] = source.take(draft.of(id), files, _folders(project))
        draft.title = f"Took the labels of {', '.join(f'“{name}”' for name in sources)}"
    project.look_again()
    return taken


def own_keywords(project: "Project", progress: Report | None) -> Dataset:
    from shotfit.archive.tagging import read_keywords

    gallery = project.whole()
    files = sorted(gallery.held.keys() - gallery.outside - project.library.in_cloud.keys())
    found = read_keywords(files, progress=progress)
    return Dataset.of_keywords(found, list(found.values()), complete=False)


def _is_unused(field: "Field") -> bool:
    return field.name == FIRST_NAME and not (field.labels.classes or field.labels.labels)


def _identified(
    project: "Project", sources: Sequence[_Source], progress: Report | None = None
) -> dict[str, File]:
    project.refresh()
    paths = dict.fromkeys(path for source in sources for path in source.places)
    files = pictures.identify(project.database, paths, progress)
    if lost := [path for path in paths if path not in files]:
        warn(f"Cannot read {listed(lost)}, so their labels are not taken.")
    return files


def _folders(project: "Project") -> list[Path]:
    return list(map(Path, project.database.settings["folders"]))


def _name(path: str, folders: Sequence[Path]) -> str:
    """Of a file, which is the same wherever the archive is."""
    for number, folder in enumerate(folders):
        if is_within(path, [folder]):
            name = Path(path).relative_to(folder).as_posix()
            return f"{name} in folder {number + 1}" if number else name
    return path


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()
