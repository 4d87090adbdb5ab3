"""A question about the pictures: its labels, its model's guesses, and their checks."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.images.decoding import name_of
from shotfit.images.fingerprints import as_fingerprint
from shotfit.predictions.rows import Reason, Row
from shotfit.predictions.writer import open_rows
from shotfit.project import pictures
from shotfit.project.checks import COUNT, TARGET, Checks, Sample
from shotfit.project.guesses import TOP, Guesses, States
from shotfit.project.labels import Draft, Labels
from shotfit.project.learner import Learner
from shotfit.project.library import Gallery
from shotfit.tabular.text import loose

if TYPE_CHECKING:
    from shotfit.project.model import Model
    from shotfit.project.project import Project

Advice = Literal["teach", "check", "by hand", "done"]

# A check is advised once the model expects most of the archive to clear the target, and has had
# a dozen labels a class, or else as many as the check will cost. A failed check costs that again.
_MOST, _LABELS_A_CLASS = 0.85, 12


@dataclass(frozen=True)
class Taken:
    """What became of the labels that `Field.take_labels` was given."""

    labels: int
    decided: int  # that were taken before, or whose pictures keep a decision made in the project
    lost: int  # whose pictures cannot be read
    guessed: int  # that are a model's, which nobody has accepted


class Field:
    """One question about a project's pictures, from `Project.field`.

    Attributes:
        name: What it is called.
        multiple: Whether a picture has any number of keywords, rather than one class. Such a
            field stores labels, but has no model and no checks.
    """

    def __init__(self, project: "Project", id: int, name: str, multiple: bool) -> None:
        self.project, self.id, self.name, self.multiple = project, id, name, multiple
        self.checks = Checks(project.history, project.library, id)
        self.learner = Learner(self.checks, multiple)

    @property
    def labels(self) -> Labels:
        return self.checks.labels()

    @property
    def classes(self) -> list[str]:
        """The names of its classes, the oldest first."""
        self.project.refresh()
        return [own.label for _, own in sorted(self.labels.classes.items())]

    def suggest(self, count: int = 12) -> list[Row]:
        """The pictures most worth labelling now, the best first, as "unsure" rows.

        Those whose pixels have changed since they were labelled come before all others, and those
        that a check assures only once no other is left.
        """
        if count < 1:
            raise ShotfitError(f"Cannot suggest {count} pictures. Ask for at least one.")
        gallery, model = self.project.whole(), self.learner.model()
        changed = gallery.present(self.changed(gallery))[:count]
        passed = [*self.settled(gallery), *changed]
        positions = changed + model.worth_asking(count - len(changed), passed)
        rows = self._guessed(gallery, positions, model.guesses(positions))
        return [_of_file(gallery, gallery.files(row.path)[0], row) for row in rows]

    def label(self, labels: Mapping[StrPath, Label | Iterable[Label] | None]) -> None:
        """Give each file's picture a label, as one step that can be undone.

        Args:
            labels: For any spelling of a path, a class's name, which may be new, or "none of
                these". In a `multiple` field, a list of all the picture's keywords: it then has
                not the others that there are so far. None takes a label back.

        Raises:
            ShotfitError: A path is of none of the project's pictures. Nothing is then stored.
        """
        given: dict[str, int | str | list[str] | None] = {}
        for picture, label in zip(self.project.pictures_at(labels), labels.values(), strict=True):
            if isinstance(label, Iterable) and not isinstance(label, str):
                given[picture] = [str(as_label(one)) for one in label]
            elif self.multiple and label is not None:
                raise ShotfitError(f"'{self.name}' takes a list of keywords, not {label!r}.")
            else:
                given[picture] = None if label is None else str(as_label(label))
        with self.edit() as draft:
            draft.label(given)

    def skip(self, paths: Iterable[StrPath]) -> None:
        """Never suggest these pictures again, as one step. One that has a label keeps it."""
        skipped = self.project.pictures_at(paths)
        with self.edit() as draft:
            draft.skip(skipped)

    @contextmanager
    def edit(self, key: str | None = None) -> Iterator[Draft]:
        """Change the classes, as one step. It is on the disk when the block ends without an error.

        Example:
            >>> with field.edit() as draft:
            ...     draft.merge("harbour", "harbor")
        """
        with self.project.database.lock:
            self.project.database.refresh()
            if self.project.definitions().get(self.id) != (self.name, self.multiple):
                raise ShotfitError(f"The project no longer has the field '{self.name}'.")
            with self.project.history.step(self.id, self.multiple, key) as draft:
                yield draft
        self.project.conclude()

    def take_labels(
        self, known: StrPath | Dataset, classes: Sequence[Class] = (), once: bool = False
    ) -> Taken:
        """Take a person's labels from class folders, a table or another project.

        A label given in the project stays, and a model's guess is never taken. Given again, the
        source brings only its new and corrected rows. Pictures outside the folders only teach.

        Args:
            known: The labels.
            classes: Classes to have besides, with their descriptions.
            once: Whether to leave the step undone, if it has been taken and undone before.
        """
        if not isinstance(known, Dataset):
            known = read_dataset(known, "train", guesses=True, near=self.project.folders)
        if self.multiple:
            raise ShotfitError(f"'{self.name}' has keywords, which cannot be taken from a file.")
        mine = known.without_guesses()
        given = (str(p.parent.resolve() / p.name) for p in map(Path, map(name_of, mine.images)))
        paths = dict(zip(given, mine.targets, strict=True))
        self.project.refresh()
        files = pictures.identify(self.project.database, paths)
        if lost := [path for path in paths if path not in files]:
            warn(f"Cannot read {listed(lost)}, so their labels are not taken.")
        rows = [(path, file.picture, mine.classes[paths[path]]) for path, file in files.items()]
        labels, taken = {picture: own for _, picture, own in rows}, 0
        if key := self._key_unless_undone(classes, once):
            with self.edit(key) as draft:
                draft.take_classes(classes)
        if key := self._key_unless_undone(sorted(labels.items()), once):
            with self.edit(key) as draft:
                taken = draft.take((self._row_name(path, own), id, own) for path, id, own in rows)
        self.project.look_again()
        return Taken(taken, len(labels) - taken, len(lost), len(known) - len(mine))

    def advice(self) -> Advice:
        """What to do next: "teach", "check", label the few that are left "by hand", or "done"."""
        self.project.whole()
        return self.outlook(self.learner.whole_model())[1]

    def check(self, target: float = TARGET, count: int = COUNT) -> "Check":
        """The open check, or else a new one, of the guesses that are not yet assured.

        If no such guess is left, it is the latest check.

        Args:
            target: The share of the assured labels that must be right.
            count: How many random pictures to ask about.

        Raises:
            ShotfitError: There is nothing to check.
        """
        if self.multiple:
            raise ShotfitError(f"'{self.name}' has keywords, which cannot be checked.")
        self.project.whole()
        if not self.checks.open():
            labels, model = self.labels, self.learner.whole_model()
            with self.project.database.lock:
                if self.labels is not labels or self.checks.open():
                    raise ShotfitError("Something else was decided meanwhile. Start again.")
                taught = self.learner.to_learn().fingerprint
                self.checks.begin(model.gallery, model.everything, taught, count, target)
        if not (samples := self.checks.samples()):
            raise ShotfitError("You have labelled every picture yourself, so none needs checking.")
        return Check(self, samples[-1].id)

    def rows(self, unchecked: bool = False) -> list[Row]:
        """A row for each file of the archive, in order of path. Files that have changed are read.

        It has the user's label ("known"), else one that a check assures ("ok"), else the newest
        guess, which is "unsure" however confident it is. An unreadable file's is an "error".

        Args:
            unchecked: Give the model's confident guesses the reason "unchecked", with which they
                are sorted and tagged. They stay "unsure".
        """
        self.project.whole()
        labels, model = self.labels, self.learner.whole_model()
        gallery, unreadable = model.gallery, self.project.library.unreadable
        frozen = self.checks.assured(gallery, range(len(gallery)))
        assured = {at: (labels.name(id), confidence) for at, (id, confidence) in frozen.items()}
        rows = [Row(path, None, None, "error", why) for path, why in unreadable.items()]
        for at, row in enumerate(self._guessed(gallery, range(len(gallery)), model.everything)):
            if (picture := row.path) in labels.taught:
                row = Row(picture, labels.words(picture), 1.0, "known")
            elif at in assured:
                others = tuple(own for own in row.alternatives if own[0] != assured[at][0])
                row = Row(picture, *assured[at], "ok", "", others)
            elif unchecked and row.reason == "not assured" and picture not in labels.decided:
                row = replace(row, reason="unchecked")
            files = (file for file in gallery.files(picture) if file not in gallery.outside)
            rows += (_of_file(gallery, file, row) for file in files)
        return sorted(rows, key=lambda row: row.path)

    def save_table(self, path: StrPath, unchecked: bool = False) -> None:
        """Write `rows` as a .csv or .jsonl file of predictions, which the commands read."""
        rows = self.rows(unchecked)
        with open_rows(Path(path), model="teach", top=TOP - 1) as writer:
            for row in rows:
                writer.write(row)

    def save_model(self, path: StrPath) -> None:
        """Write the model of the labels as they are now, for `shotfit.load` and `predict`."""
        if self.learner.is_tuned or not self.project.is_reading:
            self.project.whole()
        if (predictor := self.learner.model().named(self.labels)) is None:
            raise ShotfitError("There is no model yet. Label pictures of two classes first.")

        from shotfit.saving.models import save

        with self.project.library.lock:
            save(predictor, Path(path))

    def tune(self, is_wanted: bool = True) -> None:
        """Have the guesses come from a tuned model, until the labels change, or go back.

        The next `Project.update` or `rows` tunes it, which takes minutes.
        """
        if is_wanted:
            self.project.whole()
        self.learner.want_tuning(is_wanted)
        if is_wanted:
            self.project.look_again()

    # The rest is for the app.

    def changed(self, gallery: Gallery) -> dict[str, int]:
        """The pictures in files whose pixels changed after they were labelled, with that label."""
        labels, changes = self.labels, pictures.changes(self.project.database)
        return {
            picture: labels.taught[old]
            for picture, (old, at) in changes.items()
            if picture in gallery.positions and old in labels.taught
            if all(own.at < at for own in labels.labels.get(picture, ()))
        }

    def doubted(self, model: "Model") -> dict[str, int]:
        """The labels that look mistaken, each with the class that its picture looks like."""
        labels, ids = self.labels.labels, model.gallery.ids
        return {
            ids[at]: other
            for at, other in model.doubts.items()
            for own in labels.get(ids[at], ())
            if own.class_id == model.labelled[at] and not own.is_firm
        }

    def settled(self, gallery: Gallery) -> list[int]:
        """The positions not to ask about. The assured are among them until nothing else is left."""
        is_open = gallery.is_inside.copy()
        is_open[gallery.present([*self.labels.decided, *self.checks.awaited()])] = False
        is_left = is_open.copy()
        for promise in self.checks.promises(gallery):
            is_left[promise.positions] = False
        settled: list[int] = np.flatnonzero(~(is_left if is_left.any() else is_open)).tolist()
        return settled

    def outlook(self, model: "Model", is_scored: bool = True) -> tuple[States, Advice, float]:
        """The pictures' states, the advice, and how near a check is, from 0 to 1."""
        gallery, labels = model.gallery, self.labels
        guesses = model.everything if is_scored else Guesses.none(len(gallery))
        promises, awaited = self.checks.promises(gallery), self.checks.awaited()
        states = States(gallery, guesses, labels, promises, awaited)
        left, mine = int(states.is_left.sum()), int(states.having("mine").sum())
        falling = np.sort(states.confidences[states.is_left & (states.classes >= 0)])[::-1]
        expected = (falling.cumsum() / np.arange(1, len(falling) + 1) >= TARGET).sum()
        credit = 0 if states.is_assured.any() else mine  # What a check has left must earn its own.
        wanted = min(_LABELS_A_CLASS * max(1, len(set(labels.taught.values()))), COUNT)
        share = (expected + credit) / max(1, left + credit)
        readiness = float(min(1, share / _MOST) * min(1, mine / wanted)) * model.has_learned
        if self.checks.open():
            return states, "check", readiness
        if left <= COUNT or self.multiple:  # A check would ask about them all.
            return states, "by hand" if left else "done", readiness
        return states, "check" if readiness == 1 else "teach", readiness

    def _key_unless_undone(self, content: object, once: bool) -> str | None:
        key = hashlib.sha256(ascii(content).encode()).hexdigest()
        return None if once and self.project.history.state_of(key) in ("undone", "dropped") else key

    def _row_name(self, path: str, own: Class) -> str:
        """The same wherever the archive is. None is needed if the file's folder is its label."""
        if loose(str(own.label)) in map(loose, Path(path).parts[:-1]):
            return ""
        folders = list(map(Path, self.project.database.settings["folders"]))
        for number, folder in enumerate(folders):
            if Path(path).is_relative_to(folder):
                return Path(path).relative_to(
                    folder
                ).as_posix() + f" in folder {number + 1}" * bool(number)
        return path

    def _guessed(self, gallery: Gallery, positions: Iterable[int], said: Guesses) -> Iterator[Row]:
        """With each picture's id as its path."""
        labels, columns = self.labels, (said.classes.tolist(), said.confidences.tolist())
        for place, (at, classes, confidences) in enumerate(zip(positions, *columns, strict=True)):
            pairs = zip(classes, confidences, strict=True)
            if guesses := [(labels.name(id), p) for id, p in pairs if id in labels.successors]:
                reason: Reason = said.reason(place) or "not assured"
                yield Row(gallery.ids[at], *guesses[0], "unsure", "", tuple(guesses[1:]), reason)
            else:
                yield Row(gallery.ids[at], None, None, "unsure")


class Check:
    """A random sample of a field's guesses, to be answered without seeing them.

    The guesses are frozen when it begins. So teaching, renaming, moving files and adding pictures
    leave its promise standing, and `sentence` restates it with true numbers.
    """

    def __init__(self, field: Field, id: int) -> None:
        self._field, self._id = field, id

    def ask(self) -> list[str]:
        """The files that still need an answer. Empty once the check has passed or failed."""
        gallery = self._field.project.whole()
        awaited = [] if self._sample().verdict else self._field.checks.awaited()
        if awaited and not gallery.present(awaited):
            raise ShotfitError("The check's other pictures are in a folder that cannot be reached.")
        return [gallery.pictures.paths[at] for at in gallery.present(awaited)]

    def answer(self, labels: Mapping[StrPath, Label]) -> None:
        """Answer for some of those files. The answers are labels too, as from `Field.label`."""
        self._field.label(labels)

    @property
    def passed(self) -> bool | None:
        """Whether it showed guesses to be as right as the target. None while it is open."""
        verdict = self._sample().verdict
        return bool(verdict.passed) if verdict else None

    @property
    def sentence(self) -> str:
        """How many pictures are labelled now, and how right the field's checks show them to be."""
        sentence = self._field.checks.sentence(self._field.project.whole())
        return sentence if self._sample().verdict else f"{sentence} The check is unfinished."

    def _sample(self) -> Sample:
        self._field.project.refresh()
        for sample in self._field.checks.samples():
            if sample.id == self._id:
                return sample
        raise ShotfitError("The project no longer has this check. Start a new one.")


def _of_file(gallery: Gallery, file: str, row: Row) -> Row:
    return replace(row, path=file, fingerprint=as_fingerprint(gallery.held[file].hash))
