"""What a release promises: its names, and the ids that its stored files go by.

`record_format.py` writes these down, and the tests hold every later release to them.
"""

import inspect
import os
import re
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import tiny
import typer

from shotfit.adapt.registry import ADAPTATIONS
from shotfit.bench.planning import identities
from shotfit.bench.records import Folder
from shotfit.cli import app, main
from shotfit.extend import Adaptation, Adapter, Method, Model, Prompted, PromptedModel, Trained
from shotfit.methods import CVTE, IVLP, CoOp, MaPLe, PromptSRC
from shotfit.methods.registry import METHODS

PACKAGES = (
    "shotfit",
    "shotfit.methods",
    "shotfit.adapt",
    "shotfit.extend",
    *(f"shotfit.archive.{name}" for name in ("audit", "duplicates", "suggest", "tagging")),
)


def flags():
    """The flags and the positional arguments of each command."""
    group = typer.main.get_command(app)
    return {
        name: [flag for parameter in command.params for flag in parameter.opts]
        for name, command in ({"": group} | group.commands).items()
    }


def names():
    """Each public name and member, with its arguments if it takes any."""
    found = {}
    for package in PACKAGES:
        module = import_module(package)
        for name in module.__all__:
            found[f"{package}.{name}"] = _arguments(value := getattr(module, name))
            is_ours = inspect.isclass(value) and package in ("shotfit", "shotfit.extend")
            for member in _members(value) if is_ours else ():
                found[f"{package}.{name}.{member}"] = _arguments(getattr(value, member, None))
    return found


def _members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("shotfit")]
    declared = [spec.name for spec in fields(kind)] if is_dataclass(kind) else []
    every = {*declared, *(name for base in ours for name in vars(base))}
    return sorted(name for name in every if name[0] != "_" and not name.endswith("_request"))


def _arguments(value):
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    if not callable(value) or is_error:
        return []
    return [
        ("*" if each.kind is each.KEYWORD_ONLY else "")
        + each.name
        + ("" if each.default is each.empty else "=")
        for each in inspect.signature(value).parameters.values()
    ]


def outside_ideas():
    """A researcher's classes on each public base. Their module is `object`'s, so it has no file."""

    def made(base, **members):
        kind = type(f"Own{base.__name__}", (base,), members | {"__module__": "builtins"})
        return dataclass(frozen=True, kw_only=True)(kind)() if is_dataclass(base) else kind

    return [
        made(Method, model_class=lambda _: Model),
        made(Trained, model_class=lambda _: Model),
        made(Prompted, model_class=lambda _: PromptedModel),
        made(MaPLe),
        made(PromptSRC),
        made(Adaptation, adapter_class=lambda _: Adapter),
    ]


def code_digests(recipe="paper"):
    """What stands for each built-in idea, and for outside ones, in the ids of benchmark runs."""
    variants = CoOp(class_specific=True), IVLP(length=0), MaPLe(coupling="image-to-text")
    built_in = [kind() for kind in (*METHODS.values(), *ADAPTATIONS.values())]
    digests = {}
    for idea in *built_in, *variants, CVTE(text="both"), *outside_ideas():
        worker = idea.model_class() if isinstance(idea, Method) else idea.adapter_class()
        digests[f"{type(idea).__name__} {worker.__name__}"] = identities.code_digest(idea, recipe)
    return digests


def archive(folder):
    """Pictures whose bytes and times are the same on every machine."""
    for number, (image, label) in enumerate(zip(*tiny.pictures(4), strict=True)):
        split = "train" if number % 4 < 2 else "test"
        (path := Path(folder, split, label, f"{number:02}.bmp")).parent.mkdir(
            parents=True, exist_ok=True
        )
        image.save(path)
        os.utime(path, ns=(0, 10**18))
    return Path(folder)


def bench(folder, clip):
    """Runs a small benchmark as if its files were always in one place, and gives its records."""

    def placeless(facts):
        text = ascii(facts).replace("\\\\", "/")
        for place, name in (folder, "FOLDER"), (clip, "CLIP"):
            text = re.sub(re.escape(place.as_posix()), name, text, flags=re.IGNORECASE)
        return text

    grid = "--method probe --method coop --set epochs=1 --adapt none --adapt tda --shots 1"
    places = ["--data", archive(folder / "data"), "--backbone", clip, "--out", folder / "out"]
    with patch.object(identities, "ascii", placeless, create=True), suppress(SystemExit):
        main(["bench", "few-shot", *grid.split(), "--seeds=1", *map(str, places)])
    return Folder(folder / "out").records()
