"""One sheet of a workbook. Empty rows take no room, however far down its last cell is."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from shotfit.tabular.cells import linked, with_formula

MAX_CELLS = 20_000_000

Span = tuple[int, int, int]
"""A first and a last row, and a column, all from 1."""


class Sheet:
    """Its `rows` are by their numbers, and each ends at its last value."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rows: dict[int, list[str]] = {}
        self.size = 0

    def at(self, row: int, column: int) -> str:
        cells = self.rows.get(row, ())
        return cells[column - 1] if column <= len(cells) else ""

    def put(self, row: int, column: int, text: str) -> None:
        if text:
            cells = self.rows.setdefault(row, [])
            self.grow(max(lacking := column - len(cells), 1))
            cells += [""] * lacking
            cells[column - 1] = text

    def grow(self, cells: int) -> None:
        self.size += cells
        if self.size > MAX_CELLS:
            raise ValueError(f"it has more than {MAX_CELLS:,} cells, with the gaps in its rows")

    def finish(
        self,
        formulas: Iterable[tuple[int, int, str]] = (),
        links: Iterable[tuple[Span, str]] = (),
        merged: Iterable[Span] = (),
    ) -> None:
        """Add the links, and repeat a cell that is merged down in each row that holds something.

        One that is merged across is not repeated: a title would become a file name and its label.
        """
        for row, column, formula in formulas:
            self.put(row, column, with_formula(self.at(row, column), formula, self.at))
        self.rows = dict(sorted(self.rows.items()))
        numbers = list(self.rows)

        def between(top: int, bottom: int) -> list[int]:
            return numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]

        for (top, bottom, column), link in links:
            for row in between(top, bottom):
                self.put(row, column, linked(self.at(row, column), link))
        for top, bottom, column in merged:
            if text := self.at(top, column):
                for row in between(top + 1, bottom):
                    self.put(row, column, text)
