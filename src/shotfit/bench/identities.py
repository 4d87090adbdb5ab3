"""Short ids that change whenever a result might."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from shotfit.adapt.contract import Adaptation
from shotfit.data.dataset import Dataset
from shotfit.data.decoding import name_of
from shotfit.training.contract import Method


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def data_digest(data: Dataset) -> str:
    """Sizes and times stand in for contents, which would take hours to read."""
    return digest([_stamp(name_of(image)) for image in data.images], data.targets, data.classes)


def code_digest(options: Method | Adaptation) -> str:
    """Of the options, and of the source of the idea's classes and their bases."""
    worker = options.model_class() if isinstance(options, Method) else options.adapter_class()
    paths = {path for kind in (*type(options).__mro__, *worker.__mro__) for path in _sources(kind)}
    texts = sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths)
    return digest(type(options).__qualname__, asdict(options), texts)


def _sources(kind: type) -> Iterator[Path]:
    """An idea may span its folder, unless that folder is one of shotfit's shared ones."""
    if kind.__module__.partition(".")[0] in (*sys.stdlib_module_names, "torch"):
        return
    path, package = Path(inspect.getfile(kind)), sys.modules[kind.__module__].__package__ or ""
    is_shared = package.partition(".")[0] == "shotfit" and package.count(".") < 2
    yield from path.parent.rglob("*.py") if package and not is_shared else [path]


def _stamp(path: str) -> tuple[object, ...]:
    with suppress(OSError, ValueError):  # the run names it as unreadable
        facts = Path(path).stat()
        return path, facts.st_size, facts.st_mtime_ns
    return (path,)
