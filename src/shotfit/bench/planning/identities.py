"""Short ids that change whenever a result might."""

import hashlib
import inspect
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

_REVISIONS = tomllib.loads(files(__package__).joinpath("revisions.toml").read_text("utf-8"))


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


def code_digest(options: Method | Adaptation) -> str:
    """Of the options, and of the code of the idea's classes and their bases."""
    worker = options.model_class() if isinstance(options, Method) else options.adapter_class()
    kinds = *type(options).__mro__, *worker.__mro__
    own = [kind.__name__ for kind in kinds if _owner(kind) == "shotfit"]
    revisions = {revision for name in own for revision in _REVISIONS.get(name, ())}
    paths = {path for kind in kinds for path in _outside_sources(kind)}
    texts = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return digest(type(options).__qualname__, identifying(options), sorted([*revisions, *texts]))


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
