"""The papers' own figures, for runs that were made as theirs were."""

import csv
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from shotfit.adapt.registry import ADAPTATIONS
from shotfit.bench.planning.catalogue import GROUPS
from shotfit.bench.planning.presets import published_options, published_template, usual_template
from shotfit.bench.planning.protocols import PROTOCOLS
from shotfit.bench.records import Record
from shotfit.common.errors import ShotfitError
from shotfit.common.options import Options
from shotfit.methods.registry import METHODS
from shotfit.training.loop import Trained
from shotfit.training.task import Task

# OpenAI's ViT-B/16 in each format, by the hub's names, which a local copy keeps.
_BACKBONES = "clip-vit-base-patch16", "vit_base_patch16_clip_224.openai"
# All that a paper recipe reads of its backbone, so that a table needs no weights.
_CLIP: Any = SimpleNamespace(
    name=_BACKBONES[0],
    text_shape=SimpleNamespace(depth=12, width=512),
    image_shape=SimpleNamespace(depth=12, width=768),
    prompt_scale=0.02,
    tokenize=str.split,
)
_PAPER_SHOTS = 16
_TRANSFERS = "domain-shift", "cross-dataset", "test-time"  # whose tables share their figures

_NAMES = tomllib.loads(files(__package__).joinpath("published.toml").read_text("utf-8"))
_ROWS = csv.DictReader(files(__package__).joinpath("published.csv").read_text("utf-8").splitlines())
_KEY = "protocol", "method", "setting", "dataset", "metric"
# Only few-shot tables have other shots than 16, or than none for what is not trained.
_FIGURES = {
    (*(row[name] for name in _KEY), row["shots"] if row["protocol"] == "few-shot" else ""): row
    for row in _ROWS
    if row["backbone"] == "ViT-B/16"
}


@dataclass(frozen=True)
class Figure:
    share: float
    study: str  # the name to show beside it, if it is not from the paper's main comparison


def published(runs: Sequence[Record], places: Sequence[str], score: str) -> Figure | None:
    """The figure for one variant's mean over these datasets."""
    runs = [run for run in runs if run.data in places]
    if not runs or not all(map(_is_comparable, runs)):
        return None
    first = runs[0]
    groups = [name for name, of in (GROUPS | _NAMES["groups"]).items() if set(of) == set(places)]
    data = places[0] if len(places) == 1 else next(iter(groups), "")
    method = first.adaptation or first.method
    shots = str(first.shots or _PAPER_SHOTS) if first.protocol == "few-shot" else ""
    # With nothing trained, a test-time run is a row of the transfer tables.
    is_transfer = PROTOCOLS[first.protocol].transfers or (
        first.protocol == "test-time" and first.method == "zeroshot"
    )
    for protocol in first.protocol, *(_TRANSFERS if is_transfer else ()):
        for setting, ways in _settings(method):
            name = setting
            if first.adaptation and first.method != "zeroshot":
                name = f"on {first.method}" if is_transfer and not setting else "unpublished"
            row = _FIGURES.get((protocol, method, name, data, score, shots))
            if row and all(any(_is_made_by(run, way) for way in ways) for run in runs):
                return Figure(float(row["value"]) / 100, "" if any(ways) else setting)
    return None


def _is_comparable(run: Record) -> bool:
    takes_any_shots = run.protocol == "few-shot" or run.method == "zeroshot"
    return (
        Path(run.backbone).name in _BACKBONES
        and (run.recipe, run.split, run.official) == ("paper", "test", True)
        and (takes_any_shots or run.shots in (_PAPER_SHOTS, None))
        and (run.source in ("", "imagenet") or run.method == "zeroshot")
        and not run.limit
        and run.method in METHODS
        and run.template in ([], [_template(run)])
    )


def _settings(method: str) -> Iterator[tuple[str, list[dict[str, str]]]]:
    """Each setting's name, the recipe's first, with the ways to type it."""
    for name, ways in ({"": {}} | _NAMES["settings"].get(method, {})).items():
        listed = ways if isinstance(ways, list) else [ways]
        yield name, [{key: str(value) for key, value in way.items()} for way in listed]


def _is_made_by(run: Record, settings: dict[str, str]) -> bool:
    """Whether these settings, of the adaptation if the run has one, come to the run's options."""
    kind = METHODS[run.method]
    try:
        if run.adaptation:
            adaptation = ADAPTATIONS[run.adaptation]
            ours = _settled(adaptation, run.adaptation_settings, run, run.data)
            if ours != _settled(adaptation, settings, run, run.data):
                return False
        theirs = _settled(kind, {} if run.adaptation else settings, run, run.source or run.data)
        if not run.saved_model:
            return theirs == _settled(kind, run.settings, run, run.source or run.data)
    except ShotfitError:  # a record may hold an option that this shotfit lacks
        return False
    # An imported model knows only its shape, and its initial words only if some are still there.
    known = {key: value for key, value in run.options.items() if value is not None}
    if "epochs" not in known and "depth" not in known:
        known.pop("init", None)
    return all(theirs.get(key) in (value, None) for key, value in known.items())


def _settled(
    kind: type[Options], settings: dict[str, str], run: Record, data: str
) -> dict[str, Any]:
    """Every option, as the paper recipe settles it on CLIP ViT-B/16."""
    options = published_options(kind, settings, run.protocol, data)
    if not isinstance(options, Trained):
        return asdict(options)
    shots = run.shots if isinstance(run.shots, int) else _PAPER_SHOTS
    images: Any = range(shots)  # the recipe reads only their number
    task = Task(_CLIP, ("one class",), (_template(run),), "paper", images)
    return asdict(options.filled(options.defaults(task)))


def _template(run: Record) -> str:
    data = run.source or run.data
    return published_template(run.method, run.protocol, data) or usual_template(run.protocol, data)
