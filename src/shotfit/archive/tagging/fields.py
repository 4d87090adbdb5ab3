"""The rows of one field or of several, as both kinds of tagging take them."""

from collections.abc import Callable, Iterable, Mapping

from shotfit.archive.predictions import Predictions, followed
from shotfit.common.errors import ShotfitError
from shotfit.common.files import StrPath
from shotfit.predictions.rows import Row
from shotfit.tabular.keywords import levels
from shotfit.tabular.text import loose

DEFAULT_FIELD = "label"

Rows = Iterable[Row] | Mapping[str, Iterable[Row]]
Progress = Callable[[int, int], None]


def by_field(
    rows: Rows, field: str, files: Mapping[str, StrPath] | None = None
) -> dict[str, Predictions]:
    """Each field's rows, joined to the files that hold their pictures now."""
    given = rows if isinstance(rows, Mapping) else {field: rows}
    names: dict[str, str] = {}
    for name in given:
        if not levels(name):
            raise ShotfitError(f"'{name}' cannot be a field's name. Give a word, such as 'motif'.")
        if (other := names.setdefault(loose(name), name)) != name:
            raise ShotfitError(f"The fields '{other}' and '{name}' look alike. Rename one.")
    return {name: followed(own, files) for name, own in given.items()}


def field_now(name: str, fields: Iterable[str], renamed: Mapping[str, str]) -> str | None:
    """Which of `fields` takes over what was written under `name`."""
    now = {loose(each): each for each in fields}
    earlier = {loose(old): now[loose(new)] for old, new in renamed.items() if loose(new) in now}
    return (earlier | now).get(loose(name))
