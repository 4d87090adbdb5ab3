"""What an audit found, as figures and in plain words."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shotfit.common.errors import flag
from shotfit.predictions.rows import Row


@dataclass(frozen=True)
class Line:
    """The guesses at or above one confidence, and how those in the sample fared.

    Attributes:
        confidence: The lowest confidence among them.
        rows: How many they are.
        share: Their share of all the guesses.
        checked: How many of them are in the sample.
        right: How many of those were right.
        accuracy: `right` over `checked`; None if none was checked.
        interval: The exact 95% interval for the accuracy of all `rows`.
    """

    confidence: float
    rows: int
    share: float
    checked: int
    right: int
    accuracy: float | None
    interval: tuple[float, float]


@dataclass(frozen=True)
class Offer:
    """A lower `target`, and how many rows the same answers have `assured` at it."""

    target: float
    assured: int


@dataclass(frozen=True)
class Audit:
    """How right a model's guesses are, and which of them can be relied on.

    The promise is that at least `target` of the rows left "ok" are right. It holds for at least
    `assurance` of all the samples that could have been drawn, whatever the model.

    Attributes:
        pictures: The rows that are not errors.
        guesses: The rows that the sample was drawn from.
        checked: The size of the sample.
        right: How many of its guesses were right.
        accuracy: `right` over `checked`.
        interval: The exact 95% interval for the accuracy of all the guesses.
        lines: The same for the surest tenth of the guesses, two tenths, and so on.
        target: The accuracy that was asked for.
        assurance: How often the promise holds.
        assured: How many rows are "ok". Checked rows are not among them.
        line: The lowest confidence that is assured; None if none is.
        known: How many rows are "known", the checked ones included.
        instead: If nothing is assured, the nearest lower target that would be.
        more_checks: If nothing is assured, how many more checks would probably do; None if no
            number would.
        rows: Every row, in the order given. Checked ones are "known", with their answers.
        mistakes: The most mistakes that there are among the `assured`, with that `assurance`.
    """

    pictures: int
    guesses: int
    checked: int
    right: int
    accuracy: float
    interval: tuple[float, float]
    lines: list[Line]
    target: float
    assurance: float
    assured: int
    line: float | None
    known: int
    instead: Offer | None
    more_checks: int | None
    rows: list[Row] = field(repr=False)
    mistakes: int = 0

    def figures(self) -> dict[str, Any]:
        """All but the rows, ready for JSON."""
        figures = asdict(replace(self, rows=[]))
        del figures["rows"]
        return figures | {"sentence": self.sentence()}

    def sentence(self) -> str:
        """How many pictures are labelled, and how right they are."""
        labelled = f"{self.known + self.assured:,} of {self.pictures:,} pictures are labelled"
        if self.checked == self.guesses:
            return f"{labelled}, all by you."
        if not self.assured:
            return (
                f"{labelled}, all by you: the checks do not show any of the model's other labels "
                f"to be {_percent(self.target)} right."
            )
        return (
            f"{labelled}: {self.known:,} by you, and {self.assured:,} by the model, of which at "
            f"least {_percent(self.target)} are right (with {_percent(self.assurance)} assurance)."
        )

    def advice(self) -> list[str]:
        """What to do if nothing is assured."""
        if self.assured or self.checked == self.guesses:
            return []
        advice = ["More checks are unlikely to help. Label more pictures, and fit again."]
        if self.more_checks:
            count = flag("count", self.checked + self.more_checks)
            advice = [
                f"About {self.more_checks:,} more checks would probably do: {count} with the same "
                "seed adds to this sample, so your answers are kept. Each further try is another "
                "chance of a lucky sample, so add them all at once."
            ]
        if self.instead:
            advice.append(
                f"As they are, the checks show {self.instead.assured:,} labels to be at least "
                f"{_percent(self.instead.target)} right. If that is enough, give "
                f"{flag('target', self.instead.target)}."
            )
        return advice


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
