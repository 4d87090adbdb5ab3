"""One check as its user meets it: pictures to answer for, and then a verdict."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath
from shotfit.project.drafts import Given
from shotfit.project.samples import Progress, Sample

if TYPE_CHECKING:
    from shotfit.project.field import Field


class Check:
    """A check of a field's surest guesses, from answers that are given without seeing them.

    It stops by itself, and may be left and resumed. The guesses are frozen when it begins. So
    teaching, correcting, renaming, moving files and adding pictures leave its promise standing, and
    `sentence` restates it with true numbers.

    For keywords, an answer is the list of all that a picture has. The promise is then that the
    keywords given are right, and `sentence` also says about how many are missing.
    """

    def __init__(self, field: "Field", id: int) -> None:
        self._field, self._id = field, id

    def ask(self, count: int | None = None) -> list[str]:
        """The next few files that need an answer. Empty once the check has passed or failed.

        Args:
            count: Give this many, though the check may end before it has needed them all.
        """
        project, checks = self._field.project, self._field.checks

        def next_ones(_: object) -> list[str]:
            if self._sample().verdict:
                return []
            return checks.awaited() if count is None else checks.upcoming(count)

        pictures, gallery = project.checked(next_ones), project.whole(is_sampled=True)
        if not (self._sample().verdict or gallery.present(checks.awaited())):
            raise ShotfitError(
                "The check's next pictures cannot be reached. Connect their drive, or fetch them "
                "from the cloud."
            )
        return [gallery.pictures.paths[at] for at in gallery.present(pictures)]

    def answer(self, labels: Mapping[StrPath, Given]) -> None:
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
            if sample.id == self._id and self._field in self._field.project.fields():
                return sample
        raise ShotfitError("The project no longer has this check. Start a new one.")
