"""Short ids that change whenever a result might."""

import hashlib
import inspect
import json
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from shotfit.adapt.contract import Adaptation
from shotfit.bench.records import placeless
from shotfit.common.errors import UnreadableImageError
from shotfit.common.options import identifying
from shotfit.datasets.dataset import Dataset
from shotfit.images.decoding import content_digest, name_of
from shotfit.training.contract import Method
from shotfit.training.task import Recipe

# For each recipe, how often the results of each of our classes have changed. A test finds a change
# that is not counted there, and tests/revisions.py counts it.
REVISIONS_FILE = files(__package__) / "revisions.json"

_REVISIONS = json.loads(REVISIONS_FILE.read_bytes())
_ORIGINS = tomllib.loads(files(__package__).joinpath("origins.toml").read_text("utf-8"))


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def data_digest(data: Dataset, content_of: Callable[[str], str]) -> str:
    """Of the images' contents, names and labels, and so the same for a copy in any place."""
    paths = [name_of(image) for image in data.images]
    return digest(placeless(paths), list(map(content_of, paths)), data.targets, data.classes)


def content_or_nothing(path: str) -> str:
    with suppress(UnreadableImageError):
        return content_digest(path).hex()
    return ""  # the run names it as unreadable


def format_1_digest(data: Dataset) -> str:
    """What stood for the data in the ids of format 1, by which its finished runs are found."""
    return digest([_stamp(name_of(image)) for image in data.images], data.targets, data.classes)


def code_digest(options: Method | Adaptation, recipe: Recipe) -> str:
    """Of the options, and of the code of the idea's classes and their bases."""
    own, counts = own_classes(options), _REVISIONS[recipe]
    revisions = {origin for name in own for origin in _ORIGINS.get(name, ())}
    revisions |= {f"{name} {counts[name]}" for name in own if name in counts}
    paths = {path for kind in _classes(options) for path in _outside_sources(kind)}
    texts = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return digest(type(options).__qualname__, identifying(options), sorted([*revisions, *texts]))


def own_classes(options: Method | Adaptation) -> set[str]:
    """The names of those of the idea's classes and bases that are shotfit's."""
    return {kind.__name__ for kind in _classes(options) if _owner(kind) == "shotfit"}


def _classes(options: Method | Adaptation) -> tuple[type, ...]:
    worker = options.model_class() if isinstance(options, Method) else options.adapter_class()
    return *type(options).__mro__, *worker.__mro__


def _owner(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _outside_sources(kind: type) -> Iterator[Path]:
    """A researcher's idea may span its package."""
    if _owner(kind) not in (*sys.stdlib_module_names, "torch", "shotfit"):
        path = Path(inspect.getfile(kind))
        yield from path.parent.rglob("*.py") if sys.modules[kind.__module__].__package__ else [path]


def _stamp(path: str) -> tuple[object, ...]:
    with suppress(OSError, ValueError):
        facts = Path(path).stat()
        return path, facts.st_size, facts.st_mtime_ns
    return (path,)
