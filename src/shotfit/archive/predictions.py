"""A prediction file, checked and joined to the images that it names."""

from dataclasses import dataclass
from pathlib import Path

from shotfit.data.locating import locate
from shotfit.data.rows import Row, read_rows
from shotfit.errors import ShotfitError


@dataclass(frozen=True)
class Predictions:
    """The rows with a label; by their paths, where each image is and why others have none."""

    rows: list[Row]
    files: dict[str, str]
    unreadable: dict[str, str]

    def file(self, row: Row) -> Path:
        """The image's absolute path. If it is a link, it keeps its own name."""
        file = Path(self.files[row.path])
        return file.parent.resolve() / file.name


def open_predictions(path: Path, images: Path | None, encoding: str) -> Predictions:
    latest = {row.path: row for row in read_rows(path, encoding)}.values()
    rows = [_checked(row, path) for row in latest if row.status != "error"]
    if not rows:
        raise ShotfitError(f"{path} holds no labelled images. Run predict on readable ones.")
    names = [row.path for row in rows]
    try:
        files = locate(names, path, images, also=None if images else Path())
    except ShotfitError as error:
        raise ShotfitError(f"{error} Paths start from the folder where predict ran.") from error
    unreadable = {row.path: row.error for row in latest if row.status == "error"}
    return Predictions(rows, dict(zip(names, files, strict=True)), unreadable)


def _checked(row: Row, path: Path) -> Row:
    if row.label is None:
        raise ShotfitError(f"In {path}, {row.path} has no label. Give it one, or delete its row.")
    if not 0 <= (row.confidence or 0) <= 1:
        raise ShotfitError(
            f"In {path}, {row.path} has the confidence {row.confidence:g}, which is not from 0 "
            "to 1. A spreadsheet may have misread the decimal point: run predict again."
        )
    return row
