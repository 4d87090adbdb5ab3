"""A question about the pictures: its labels, its model's guesses, and their checks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from shotfit.archive.audit.assuring import TARGET
from shotfit.archive.audit.sequential import Plan
from shotfit.common.errors import ShotfitError, unknown
from shotfit.common.files import StrPath
from shotfit.common.labels import Label, as_label
from shotfit.common.streams import batches
from shotfit.datasets.classes import Class
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.projects import NONE
from shotfit.predictions.rows import Row
from shotfit.project import colleagues, findings, head_start, pictures, questions, report, rows
from shotfit.project.advice import Advice, Step, advise, best_check, chances_wrong
from shotfit.project.answering import Check
from shotfit.project.checks import Checks, check_target
from shotfit.project.colleagues import Answered, Disagreement
from shotfit.project.drafts import Draft, Given
from shotfit.project.findings import Finding, Summary
from shotfit.project.gallery import Gallery
from shotfit.project.guesses import STATES, Counts, Guesses, Look, States
from shotfit.project.head_start import Taken
from shotfit.project.labels import Labels
from shotfit.project.learner import Learner
from shotfit.project.samples import Guess

if TYPE_CHECKING:
    from shotfit.project.model import Model
    from shotfit.project.project import Project

TARGETS = 0.99, 0.98, 0.95, 0.9, 0.8  # that the user is offered
_SLICE = 4096  # pictures whose looks are in memory at once


class Field:
    """One question about a project's pictures, from `Project.field`.

    Attributes:
        multiple: Whether a picture has any number of keywords, rather than one class. What is said
            here of classes then holds for keywords.
    """

    multiple: ClassVar[bool] = False
    _CHECKS: ClassVar[type[Checks]] = Checks
    _TO_START: ClassVar[str] = "Label pictures of two classes first."

    def __init__(self, project: "Project", id: int) -> None:
        self.project, self.id = project, id
        self.checks = self._CHECKS(project.history, project.library, id)
        guesses = project.database.side / f"guesses-{id}.npz"
        self.learner = Learner(project.library, self.checks.labels, guesses)

    @property
    def name(self) -> str:
        """What it is called."""
        own = self.project.history.definitions().get(self.id)
        return own.name if own else ""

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
        return questions.rows_for(self, questions.suggested(self, count))

    def label(self, labels: Mapping[StrPath, Given]) -> None:
        """Give each file's picture a label, as one step that can be undone.

        Args:
            labels: For any spelling of a path, a class's name, which may be new, or "none of
                these". In a `multiple` field, a list of all the picture's keywords: it then has
                not the others that there are so far. None takes a label back.

        Raises:
            ShotfitError: A path is of none of the project's pictures. Nothing is then stored.
        """
        given = self.project.choices(labels)
        with self.edit() as draft:
            draft.label(given)

    def answer(self, keyword: Label, answers: Mapping[StrPath, bool | None]) -> None:
        """Say for each file's picture whether it has one keyword, as one step.

        A picture is still to be asked about its other keywords. None takes an answer back.

        Raises:
            ShotfitError: The field is not `multiple`, or a path is of none of the pictures.
        """
        said = (None if has is None else bool(has) for has in answers.values())
        given = dict(zip(self.project.pictures_at(answers), said, strict=True))
        with self.edit() as draft:
            draft.answer(str(as_label(keyword)), given)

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
        with self.project.edit(key) as draft:
            yield draft.of(self.id)

    def take_labels(
        self, known: StrPath | Dataset, classes: Sequence[Class] = (), once: bool = False
    ) -> Taken:
        """Take a person's labels from class folders, a table or another project.

        A label given in the project stays, and a model's guess is never taken. Given again, the
        source brings only its new and corrected rows. Pictures outside the folders only teach. Of
        a project's fields, that of the same name is taken if there is one.

        Args:
            known: The labels.
            classes: Classes to have besides, with their descriptions.
            once: Whether to leave the step undone, if it has been taken and undone before.
        """
        return head_start.take_labels(self, known, classes, once)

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
        model = self._whole_model()
        plans = (self._plan(model, self._checkable(model, own), own) for own in targets)
        return list(filter(None, plans))

    def check(self, target: float | None = None) -> Check:
        """The open check, or else a new one, of the surest guesses that are not yet assured.

        If no such guess is left, it is the latest check. Each new one needs more answers than the
        last, since all of them together may be wrong only one time in ten.

        Args:
            target: The share of the assured labels, or keywords, that must be right. By default it
                is the field's. An open check keeps its own: see `Check.lower`.

        Raises:
            ShotfitError: There is nothing to check.
        """
        self.project.whole()
        check_target(target := self.target if target is None else target)
        if not self.checks.open():
            self._begin(target)
        if samples := self.checks.samples():
            return Check(self, samples[-1].id)
        if not self.learner.model().can_guess:
            raise ShotfitError(f"There is nothing to check yet. {self._TO_START}")
        raise ShotfitError("No picture is left that the model has a guess for, so none is checked.")

    def findings(self) -> list[Finding]:
        """For each class, the weakest first: its pictures, and what the checks saw of them."""
        return self.findings_by(self._whole_model())

    def summary(self) -> Summary:
        """The promise, the counts, every check and the findings, as a report gives them."""
        model = self._whole_model()
        with self.project.database.lock:
            states = self.states(model, is_blind=False)
            return findings.summary(
                self.checks, model.gallery, states, self._findings(model, states)
            )

    def counts(self, states: States | None = None) -> Counts:
        """How many pictures are labelled, assured, skipped and left. They add up to the total."""
        states = states or self.states(self._whole_model())
        return states.counts(len(self.project.library.unreadable))

    def wall(self, label: Label) -> list[Row]:
        """The pictures that are assured or guessed to be of a class, the least sure first."""
        model = self._whole_model()
        if (id := self.labels.called(str(label))) is None:
            raise unknown("class", str(label), self.classes)
        return rows.of_positions(self, model, self.least_sure(model, id))

    def rows(self, unchecked: bool = False) -> list[Row]:
        """A row for each file of the archive, in order of path. Files that have changed are read.

        It has the user's label ("known"), else one that a check assures ("ok"), else the newest
        guess, which is "unsure" however confident it is. An unreadable file's is an "error".
        `Row.labels` has a row's keywords.

        Args:
            unchecked: Give the model's confident guesses the reason "unchecked", with which they
                are sorted and tagged. They stay "unsure".
        """
        return rows.of_files(self, self._whole_model(), unchecked)

    def save_table(self, path: StrPath, unchecked: bool = False) -> None:
        """Write `rows` as a .csv or .jsonl file of predictions, which the commands read."""
        rows.save_rows(self, Path(path), self.rows(unchecked))

    def save_model(self, path: StrPath) -> None:
        """Write the model of the labels as they are now, for `shotfit.load` and `predict`."""
        if not self.project.is_reading:
            self.project.whole()
        labels = self.labels  # which another thread may change during the fit
        if (predictor := self.learner.model(labels).named(labels)) is None:
            raise ShotfitError(f"There is no model yet. {self._TO_START}")

        from shotfit.saving.models import save

        save(predictor, Path(path))

    def save_report(self, path: StrPath) -> None:
        """Write `summary` as one .html page to print or hand on. It holds no path or picture."""
        report.save_report(self, Path(path))

    def save_page(self, path: StrPath, count: int | None = None) -> int:
        """Write an offline .html page for a colleague, and give the number of its pictures.

        While a check is open, it has that check's next pictures and no guesses. At any other time
        it has those that `suggest` gives, unless the field is done. Its Download button saves a
        table for `take_answers`.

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

    def findings_by(self, model: "Model") -> list[Finding]:
        """`findings`, in which only the counts of what is left depend on the model."""
        with self.project.database.lock:
            return self._findings(model, self.states(model, is_blind=False))

    def looks(self, model: "Model", positions: Sequence[int]) -> list[Look]:
        """What may be shown of these pictures, which is no guess that the open check is about."""
        return list(self.snapshot(model, positions, model.guesses(positions))[1])

    def snapshot(
        self, model: "Model", positions: Sequence[int], said: Guesses, is_blind: bool = True
    ) -> tuple[Labels, Iterator[Look]]:
        """The looks, given the guesses for these pictures, and the labels of the same moment."""
        with self.project.database.lock:
            labels, assured = self.labels, self.checks.assured(model.gallery, positions)
            hidden = self.checks.hidden() if is_blind else ()

        def looks() -> Iterator[Look]:
            for numbers in batches(range(len(positions)), _SLICE):
                some = [positions[number] for number in numbers]
                for own in self._looks(model.gallery, some, said.at(numbers), labels, assured):
                    yield own.blind() if own.id in hidden else own

        return labels, looks()

    def states(self, model: "Model", is_scored: bool = True, is_blind: bool = True) -> States:
        gallery, hidden = model.gallery, self.checks.hidden() if is_blind else ()
        guesses = model.everything if is_scored else model.no_guesses(len(gallery))
        return guesses.applied(gallery, self.labels, self.checks.promises(gallery), hidden)

    def outlook(self, model: "Model", is_scored: bool = True) -> tuple[States, Advice]:
        """The pictures' states and the advice, by a model that may be behind the labels."""
        left, target = int((states := self.states(model, is_scored)).is_left.sum()), self.target
        if not (is_scored and model.has_learned):
            return states, advise(self.checks, left, lambda: None, target)
        advice = advise(
            self.checks, left, lambda: self._plan(model, states.is_left, target), target
        )
        is_news = left and model.confused and self.labels.classes.keys() >= set(model.confused)
        return states, replace(advice, confused=model.confused if is_news else None)

    def least_sure(self, model: "Model", class_id: int) -> list[int]:
        """The positions of `wall`. The newest model knows best which assured labels are wrong."""
        states = self.states(model)
        is_shown = states.having_class(class_id) & states.is_unasked(class_id)
        return _ranked(
            is_shown & (states.is_assured | states.is_left), model.everything.chances_of(class_id)
        )

    def unasked(self, model: "Model", class_id: int) -> list[int]:
        """The positions of all that have not been asked about a class, the likeliest first."""
        states = self.states(model)
        is_shown = states.is_unasked(class_id) & ~(states.is_skipped | states.is_hidden)
        return _ranked(is_shown & states.is_inside, -model.everything.chances_of(class_id))

    def _whole_model(self) -> "Model":
        self.project.whole()
        return self.learner.whole_model()

    def _checkable(self, model: "Model", target: float) -> NDArray[np.bool_]:
        is_wanted, labels = model.gallery.is_inside.copy(), self.labels
        is_wanted[model.gallery.present(labels.decided)] = False
        for sample, promise in self.checks.standing(model.gallery).items():
            has_newer = self.multiple and max(labels.classes, default=0) > sample.newest_class
            is_wanted[promise.positions] &= sample.target < target or has_newer
        return is_wanted

    def _begin(self, target: float) -> None:
        """The line between the guesses that it covers and the rest is drawn before any answer."""
        labels, model = self.labels, self.learner.whole_model()
        with self.project.database.lock:
            self.project.field_with(self.id)
            if self.labels is not labels or self.checks.open():
                raise ShotfitError("Something else was decided meanwhile. Start again.")
            if plan := self._plan(model, is_wanted := self._checkable(model, target), target):
                guesses, rate = self._frozen(model, is_wanted, plan)
                self.checks.begin(guesses, target, rate)

    # `KeywordField` overrides these.

    def _looks(
        self,
        gallery: Gallery,
        positions: Sequence[int],
        said: Guesses,
        labels: Labels,
        assured: Mapping[int, Sequence[tuple[int, float]]],
    ) -> list[Look]:
        made, present = [], {NONE, *labels.classes}
        columns = said.states().tolist(), said.classes.tolist(), said.confidences.tolist()
        for at, state, classes, confidences in zip(positions, *columns, strict=True):
            frozen, pairs = dict(assured.get(at, ())), zip(classes, confidences, strict=True)
            others = (g for g in pairs if g[0] in present and g[0] not in frozen)
            id, path = gallery.ids[at], gallery.pictures.paths[at]
            mine, guesses = labels.decided.get(id), [*frozen.items(), *others]
            made.append(Look(id, path, "assured" if frozen else STATES[state], mine, guesses))
        return made

    def _plan(self, model: "Model", is_wanted: NDArray[np.bool_], target: float) -> Plan | None:
        confidences = model.everything.confidences[model.everything.checkable(is_wanted), 0]
        return best_check(self.checks, confidences, target) if len(confidences) else None

    def _frozen(
        self, model: "Model", is_wanted: NDArray[np.bool_], plan: Plan
    ) -> tuple[list[Guess], float]:
        """The guesses that the plan is of, and the share of them that is expected to be wrong."""
        said, ids = model.everything, model.gallery.ids
        places = said.checkable(is_wanted)[: plan.covered]
        classes, confidences = said.classes[places, 0], said.confidences[places, 0]
        columns = (ids[at] for at in places), classes.tolist(), confidences.tolist()
        return list(map(Guess, *columns)), float(chances_wrong(self.checks, confidences).mean())

    def _findings(self, model: "Model", states: States) -> list[Finding]:
        return findings.findings(self.checks, model.gallery, states)


def _ranked(is_shown: NDArray[np.bool_], keys: NDArray[np.float32]) -> list[int]:
    places = np.flatnonzero(is_shown)
    order: list[int] = places[np.argsort(keys[places], kind="stable")].tolist()
    return order
