"""What an audit found, as figures and in plain words."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from shotfit.archive.audit.bounds import ASSURANCE
from shotfit.common.errors import flag
from shotfit.predictions.rows import Row

MOST_TRIES = 5
ON_A_PROJECT = (
    "The checks of a project ('shotfit teach') keep 90% assurance over any number of tries."
)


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
        assurance: How often the promise holds, with the tries before it.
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
        if (tries := round((1 - self.assurance) / (1 - ASSURANCE))) == MOST_TRIES:
            return [ON_A_PROJECT]
        advice = ["More checks are unlikely to help. Label more pictures, and fit again."]
        if self.more_checks:
            count = flag("count", self.checked + self.more_checks)
            advice = [
                f"About {self.more_checks:,} more checks would probably do: {count} with the same "
                "seed adds to this sample, so your answers are kept."
            ]
        if self.instead:
            advice.append(
                f"As they are, the checks would assure {self.instead.assured:,} labels at "
                f"{flag('target', self.instead.target)}."
            )
        return [
            *advice,
            f"Any further audit is another chance of a lucky sample. So give it "
            f"{flag('tries', tries + 1)}, and its assurance is "
            f"{_percent(self.assurance + ASSURANCE - 1)}. {ON_A_PROJECT}",
        ]


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
