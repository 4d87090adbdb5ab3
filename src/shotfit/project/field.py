"""A question about the pictures: its labels, its model's guesses, and their checks."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.assuring import TARGET
from shotfit.archive.audit.sequential import Plan
from shotfit.common.errors import ShotfitError, listed, unknown, warn
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.sources import read_dataset
from shotfit.images.decoding import name_of
from shotfit.images.fingerprints import as_fingerprint
from shotfit.predictions.rows import Reason, Row
from shotfit.predictions.writer import open_rows
from shotfit.project import colleagues, findings, pictures, report
from shotfit.project.advice import Advice, Step, advise, best_check, by_hand, chances_wrong
from shotfit.project.checks import Checks, Guess, Progress, Sample, check_target
from shotfit.project.colleagues import Answered, Disagreement
from shotfit.project.findings import Finding, Summary
from shotfit.project.guesses import TOP, Guesses, States
from shotfit.project.labels import Draft, Labels
from shotfit.project.learner import Learner
from shotfit.project.library import Gallery
from shotfit.tabular.text import loose

if TYPE_CHECKING:
    from shotfit.project.model import Model
    from shotfit.project.project import Project

TARGETS = 0.99, 0.98, 0.95, 0.9, 0.8  # that the user is offered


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
        self.learner = Learner(project.library, self.checks.labels, multiple)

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

    @property
    def target(self) -> float:
        """That of its latest check, or else 0.95."""
        return next((sample.target for sample in self.checks.samples()[-1:]), TARGET)

    def advice(self) -> Step:
        """The cheapest way on: "teach", "check", label what is left "by hand", or "done".

        It is "done" once every picture is labelled, assured or skipped.
        """
        return self.detailed_advice().step

    def detailed_advice(self) -> Advice:
        """The same, with the decisions that it expects for each way, at the field's `target`."""
        return self.outlook(self._whole_model())[1]

    def plans(self, targets: Iterable[float] = TARGETS) -> list[Plan]:
        """How a new check would go at each target, if there is anything to check at it."""
        model, plans = self._whole_model(), []
        for target in targets:
            if len(places := self._checkable(model, target)):
                confidences = model.everything.confidences[places, 0]
                plans.append(best_check(self.checks, confidences, target))
        return plans

    def check(self, target: float | None = None) -> "Check":
        """The open check, or else a new one, of the surest guesses that are not yet assured.

        If no such guess is left, it is the latest check. Each new one needs more answers than the
        last, since all of them together may be wrong only one time in ten.

        Args:
            target: The share of the assured labels that must be right. By default it is the
                field's. An open check keeps its own: see `Check.lower`.

        Raises:
            ShotfitError: There is nothing to check.
        """
        if self.multiple:
            raise ShotfitError(f"'{self.name}' has keywords, which cannot be checked.")
        self.project.whole()
        check_target(target := self.target if target is None else target)
        if not self.checks.open():
            self._begin(target)
        if samples := self.checks.samples():
            return Check(self, samples[-1].id)
        if self.learner.model().predictor is None:
            raise ShotfitError("There is nothing to check yet. Label two classes first.")
        raise ShotfitError("No picture is left that the model puts in a class, so none is checked.")

    def findings(self) -> list[Finding]:
        """For each class, the weakest first: its pictures, and what the checks saw of them."""
        model = self._whole_model()
        with self.project.database.lock:
            return findings.findings(self.checks, model.gallery, self.states(model))

    def summary(self) -> Summary:
        """The promise, the counts, every check and the findings, as a report gives them."""
        model = self._whole_model()
        with self.project.database.lock:
            return findings.summary(self.checks, model.gallery, self.states(model))

    def wall(self, label: Label) -> list[Row]:
        """The pictures that are assured or guessed to be of a class, the least sure first."""
        model = self._whole_model()
        if (id := self.labels.called(str(label))) is None:
            raise unknown("class", str(label), self.classes)
        rows, paths = {row.path: row for row in self.rows()}, model.gallery.pictures.paths
        return [rows[paths[at]] for at in self.least_sure(model, id)]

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
        if not self.project.is_reading:
            self.project.whole()
        if (predictor := self.learner.model().named(self.labels)) is None:
            raise ShotfitError("There is no model yet. Label pictures of two classes first.")

        from shotfit.saving.models import save

        with self.project.library.lock:
            save(predictor, Path(path))

    def save_report(self, path: StrPath) -> None:
        """Write `summary` as one .html page to print or hand on. It holds no path or picture."""
        report.save_report(self, Path(path))

    def save_page(self, path: StrPath, count: int | None = None) -> int:
        """Write an offline .html page for a colleague, and give the number of its pictures.

        While a check is open, it has that check's next pictures and no guesses. At any other time
        it has those that `suggest` gives. Its Download button saves a table for `take_answers`.

        Args:
            path: The file to write.
            count: The most pictures, up to 1,000. By default it is half as many again as the check
                is expected to need, or else 60.
        """
        return colleagues.save_page(self, Path(path), count)

    def take_answers(self, path: StrPath, who: str, encoding: str | None = None) -> Answered:
        """Take the table from a colleague's page as labels under their name, in one step.

        An answer never replaces another person's label: see `disagreements`.

        Raises:
            ShotfitError: The table is not from such a page, or is about another archive.
        """
        return colleagues.take_answers(self, Path(path), who, encoding)

    def disagreements(self) -> list[Disagreement]:
        """Colleagues' answers that differ from a label. To settle one, `label` its picture."""
        return colleagues.disagreements(self)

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

    def states(self, model: "Model", is_scored: bool = True) -> States:
        gallery = model.gallery
        guesses = model.everything if is_scored else Guesses.none(len(gallery))
        promises, awaited = self.checks.promises(gallery), self.checks.awaited()
        return States(gallery, guesses, self.labels, promises, awaited)

    def outlook(self, model: "Model", is_scored: bool = True) -> tuple[States, Advice]:
        """The pictures' states and the advice, by a model that may be behind the labels."""
        left = int((states := self.states(model, is_scored)).is_left.sum())
        if self.multiple:
            return states, by_hand(left)
        if not (is_scored and model.has_learned):
            return states, advise(self.checks, left, np.zeros(0), self.target)
        confidences = model.everything.confidences[model.everything.checkable(states.is_left), 0]
        advice = advise(self.checks, left, confidences, self.target)
        is_news = left and model.confused and self.labels.classes.keys() >= set(model.confused)
        return states, replace(advice, confused=model.confused if is_news else None)

    def least_sure(self, model: "Model", class_id: int) -> list[int]:
        """The positions of `wall`. The newest model knows best which assured labels are wrong."""
        states, chances = self.states(model), model.everything.chances_of(class_id)
        is_shown = (states.classes == class_id) & (states.is_assured | states.is_left)
        if sample := self.checks.open():  # A label would count as an answer, which must be blind.
            is_shown[model.gallery.present(sample.places)] = False
        places = np.flatnonzero(is_shown)
        order: list[int] = places[np.argsort(chances[places], kind="stable")].tolist()
        return order

    def _whole_model(self) -> "Model":
        self.project.whole()
        return self.learner.whole_model()

    def _checkable(self, model: "Model", target: float) -> NDArray[np.intp]:
        is_wanted = model.gallery.is_inside.copy()
        is_wanted[model.gallery.present(self.labels.decided)] = False
        for sample, promise in self.checks.standing(model.gallery).items():
            is_wanted[promise.positions] &= sample.target < target
        return model.everything.checkable(is_wanted)

    def _begin(self, target: float) -> None:
        """The line between the guesses that it covers and the rest is drawn before any answer."""
        labels, model = self.labels, self.learner.whole_model()
        with self.project.database.lock:
            if self.labels is not labels or self.checks.open():
                raise ShotfitError("Something else was decided meanwhile. Start again.")
            if not len(places := self._checkable(model, target)):
                return
            said, ids = model.everything, model.gallery.ids
            places = places[: best_check(self.checks, said.confidences[places, 0], target).covered]
            classes, confidences = said.classes[places, 0], said.confidences[places, 0]
            columns = (ids[at] for at in places), classes.tolist(), confidences.tolist()
            rate = float(chances_wrong(self.checks, confidences).mean())
            self.checks.begin(list(map(Guess, *columns)), target, rate)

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
    """A check of a field's surest guesses, from answers that are given without seeing them.

    It stops by itself, and may be left and resumed. The guesses are frozen when it begins. So
    teaching, correcting, renaming, moving files and adding pictures leave its promise standing, and
    `sentence` restates it with true numbers.
    """

    def __init__(self, field: Field, id: int) -> None:
        self._field, self._id = field, id

    def ask(self, count: int | None = None) -> list[str]:
        """The next few files that need an answer. Empty once the check has passed or failed.

        Args:
            count: Give this many, though the check may end before it has needed them all.
        """
        gallery, checks = self._field.project.whole(), self._field.checks
        if self._sample().verdict:
            return []
        places = gallery.present(checks.awaited() if count is None else checks.upcoming(count))
        if not gallery.present(checks.awaited()):
            raise ShotfitError("The check's next pictures are in a folder that cannot be reached.")
        return [gallery.pictures.paths[at] for at in places]

    def answer(self, labels: Mapping[StrPath, Label]) -> None:
        """Answer for some of those files. The answers are labels too, as from `Field.label`."""
        self._field.label(labels)

    def stop(self) -> None:
        """Give it up, if it is open. It assures nothing, and its answers stay as labels."""
        if not self._sample().verdict:
            self._field.checks.stop()

    def lower(self, target: float) -> None:
        """Go on at a lower target with the same answers, even if it has failed or was stopped.

        That is no new try. It passes at once at `progress.lower_target`, and may else ask for more.

        Raises:
            ShotfitError: It has passed, or a later check has begun.
        """
        if self._sample() is not self._field.checks.samples()[-1]:
            raise ShotfitError("A later check has begun. Go on with that one.")
        self._field.checks.lower(target)

    @property
    def progress(self) -> Progress:
        """Its answers so far, and about how many more it will take."""
        progress = self._field.checks.progress(self._sample())
        assert progress
        return progress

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
