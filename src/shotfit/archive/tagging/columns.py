"""The four columns that a catalogue gains for each field, whatever its format."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shotfit.predictions.rows import Row
from shotfit.tabular.keywords import join_keywords
from shotfit.tabular.tables import Line

Value = str | float | None


class Column(NamedTuple):
    """Its heading, and its place from 0 and its heading there if an earlier run made it."""

    heading: str
    place: int | None = None
    earlier: str = ""


class Additions(NamedTuple):
    """For one sheet. `cells` are by row number, and then by the column's index in `columns`.

    A writer calls `step` for each of those rows.
    """

    header_lines: Sequence[Line]
    columns: Sequence[Column]
    cells: dict[int, dict[int, Value]]
    step: Callable[[], object]

    def places(self, width: int) -> list[int]:
        """Our columns, from 0: where an earlier run put them, or else after the first `width`."""
        free = iter(range(width, width + len(self.columns)))
        return [next(free) if column.place is None else column.place for column in self.columns]

    def with_headings(self, header_row: int) -> dict[int, dict[int, Value]]:
        """The cells, with new headings in that row, and renamed ones where they stand."""
        headings: dict[int, dict[int, Value]] = {}
        for index, (heading, place, earlier) in enumerate(self.columns):
            if heading != earlier:
                rows = (
                    n for n, cells in self.header_lines if earlier and earlier in cells[place:][:1]
                )
                headings.setdefault(next(rows, header_row), {})[index] = heading
        return headings | self.cells


def values_of(rows: Sequence[Row]) -> tuple[Value, Value, Value, Value]:
    """For the pictures of one line, all their labels.

    The last value repeats a guess, so that a label typed over the first shows as the owner's.
    """
    if not (labelled := [row for row in rows if row.has_class]):
        return None, None, next((r.status for r in rows if r.status != "error"), "error"), None
    label = join_keywords(dict.fromkeys(label for row in labelled for label in row.labels))
    confidences = [round(row.confidence, 4) for row in labelled if row.confidence is not None]
    statuses = {row.reason if row.status == "unsure" else row.status for row in labelled}
    status: str = next(each for each in ("unchecked", "ok", "known") if each in statuses)
    guess = None if status == "known" else label
    if status == "known" and any(row.reason == "partial" for row in labelled):
        status = "partial"  # or the keywords that were not asked would be read back as denied
    return label, min(confidences, default=None), status, guess
