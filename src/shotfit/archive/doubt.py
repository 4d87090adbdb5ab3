"""Which rows deserve a person's attention, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence

from shotfit.data.rows import Row

EXAMPLES = 4  # a class


def most_doubtful_first(rows: Iterable[Row]) -> list[Row]:
    """The unsure rows, then the others. Classes take turns, or one would fill the first screen."""
    rising = sorted(rows, key=lambda row: (sureness(row), row.path))
    return [
        row
        for status in ("unsure", "ok", "known")
        for row in _in_turn([row for row in rising if row.status == status])
    ]


def most_useful(rows: Sequence[Row], limit: int) -> list[Row]:
    """The most doubtful rows, and after them a few confident ones to compare them with."""
    ordered = most_doubtful_first(rows)
    confident = [row for row in ordered if row.status != "unsure"]
    confident.sort(key=sureness, reverse=True)
    room = min(limit // 2, EXAMPLES * len({row.label for row in confident}))
    examples = {row.path for row in _in_turn(confident)[:room]}
    doubtful = [row.path for row in ordered if row.path not in examples][: limit - len(examples)]
    chosen = examples.union(doubtful)
    return [row for row in ordered if row.path in chosen]


def sureness(row: Row) -> float:
    return 1.0 if row.status == "known" else row.confidence or 0.0


def _in_turn(rows: Iterable[Row]) -> list[Row]:
    """Each class's first row, then each one's second, and so on."""
    taken: Counter[object] = Counter()

    def turn(row: Row) -> int:
        taken[row.label] += 1
        return taken[row.label]

    return sorted(rows, key=turn)
