"""The four columns that a catalogue gains, whatever its format."""

from collections.abc import Sequence
from typing import NamedTuple

from shotfit.datasets.catalogues import TAGGED_HEADERS
from shotfit.predictions.rows import Row
from shotfit.tabular.text import loose

Value = str | float | None


class Additions(NamedTuple):
    """For one sheet: its header, and the new cells by row number, those of the header included."""

    header_row: int
    header: list[str]
    cells: dict[int, Sequence[Value]]

    def places(self, width: int) -> list[int]:
        """Our columns, from 0: where an earlier run put them, or else after the first `width`."""
        earlier = {loose(name): place for place, name in enumerate(self.header)}
        free = iter(range(width, width + len(TAGGED_HEADERS)))
        return [
            earlier[name] if name in earlier else next(free) for name in map(loose, TAGGED_HEADERS)
        ]


def values_of(row: Row) -> tuple[Value, Value, Value, Value]:
    """The last repeats a guess, so that a label typed over the first shows as the owner's."""
    if not row.has_class:
        return None, None, row.status, None
    confidence = None if row.confidence is None else round(row.confidence, 4)
    status = row.reason if row.status == "unsure" else row.status
    return str(row.label), confidence, status, None if status == "known" else str(row.label)
