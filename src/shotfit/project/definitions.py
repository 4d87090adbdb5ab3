"""Which fields a project has, and a step that changes those, or the labels of several."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from shotfit.common.errors import ShotfitError
from shotfit.project.drafts import Draft, typed
from shotfit.project.keywords.drafts import KeywordDraft
from shotfit.project.labels import Labels, counted
from shotfit.tabular.text import loose

FIRST_NAME = "label"
GONE = "The project no longer has that field. Choose another."


class Definition(NamedTuple):
    name: str
    multiple: bool
    is_removed: bool = False

    def check_kind(self, multiple: bool | None) -> None:
        if multiple not in (None, self.multiple):
            has = "any number of keywords" if self.multiple else "one label"
            raise ShotfitError(f"'{self.name}' has {has} a picture. Use another name.")


class ProjectDraft:
    """Changes to any of a project's fields, from `Project.edit`. A field is its name or its id.

    Attributes:
        title: What the step is called. By default it says what was done.
    """

    def __init__(
        self,
        fields: Mapping[int, Definition],
        labels: Callable[[int], Labels],
        field_ids: Iterator[int],
        class_ids: Iterator[int],
        who: str,
    ) -> None:
        self.fields, self.title = dict(fields), ""
        self.drafts: dict[int, Draft] = {}
        self._before, self._labels, self._who = fields, labels, who
        self._field_ids, self._class_ids = field_ids, class_ids

    def add_field(self, name: str, multiple: bool = False) -> int:
        """Add a field, of one label a picture or of `multiple` keywords, and give its id."""
        name = self._free(name)
        self.fields[id := next(self._field_ids)] = Definition(name, multiple)
        self.title = f"Added the field “{name}”"
        return id

    def rename_field(self, field: int | str, name: str) -> None:
        """Give a field another name. Its next export replaces what it wrote under the old one."""
        old = self.fields[id := self._id(field)]
        self.fields[id] = old._replace(name=self._free(name, id))
        self.title = f"Renamed the field “{old.name}” to “{self.fields[id].name}”"

    def remove_field(self, field: int | str) -> None:
        """Remove a field. An undo brings it back with its labels, its checks and its promise.

        A new field of the same name takes over the count of its checks, and so their risk.
        """
        old = self.fields[id := self._id(field)]
        if sum(not own.is_removed for own in self.fields.values()) == 1:
            raise ShotfitError(f"“{old.name}” is the only field. Add another before removing it.")
        self.fields[id] = old._replace(is_removed=True)
        self.title = f"Removed the field “{old.name}”"

    def of(self, field: int | str) -> Draft:
        """The changes to one field's classes and labels."""
        if (id := self._id(field)) not in self.drafts:
            multiple = self.fields[id].multiple
            start = self._labels(id) if id in self._before else Labels({}, {}, {}, multiple)
            self.drafts[id] = (KeywordDraft if multiple else Draft)(
                start, self._class_ids, self._who
            )
        return self.drafts[id]

    def find(self, name: str) -> int | None:
        """The id of the field that is spelled like this."""
        present = (id for id, own in self.fields.items() if not own.is_removed)
        return next((id for id in present if loose(self.fields[id].name) == loose(name)), None)

    def titles(self) -> str:
        """One title for what was done within the fields."""
        changed = {id: own for id, own in self.drafts.items() if own.title}
        if len(changed) == 1:
            (id,) = changed
            is_alone = sum(not own.is_removed for own in self.fields.values()) == 1
            return changed[id].title + f" in “{self.fields[id].name}”" * (not is_alone)
        pictures = {
            picture
            for own in changed.values()
            for picture, _ in own.start.labels.items() ^ own.result().labels.items()
        }
        is_skip = all(own.title.startswith("Skipped") for own in changed.values())
        what = f"{'Skipped' if is_skip else 'Labelled'} {counted(len(pictures), 'picture')} in"
        return f"{what if pictures else 'Changed'} {counted(len(changed), 'field')}"

    def _free(self, name: str, own: int | None = None) -> str:
        if self.find(name := typed(name, "field")) not in (None, own):
            raise ShotfitError(f"There is a field “{name}” already. Choose another name.")
        return name

    def _id(self, field: int | str) -> int:
        id = self.find(field) if isinstance(field, str) else field
        if id is None or id not in self.fields or self.fields[id].is_removed:
            raise ShotfitError(f"The project has no field “{field}”." if id is None else GONE)
        return id
