"""From the settings of one command to its runs, checked before any of them starts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

from shotfit.adapt.contract import Adaptation
from shotfit.adapt.registry import ADAPTATIONS
from shotfit.backbones import Backbone, load_backbone
from shotfit.bench.planning.identities import (
    code_digest,
    content_or_nothing,
    data_digest,
    digest,
    format_1_digest,
)
from shotfit.bench.planning.presets import (
    built_in,
    published_options,
    published_template,
    target_template,
    usual_template,
)
from shotfit.bench.planning.protocols import Protocol, Shots
from shotfit.bench.planning.sources import Reader, Source
from shotfit.bench.planning.variants import Settings, Variant
from shotfit.bench.records import Ids
from shotfit.common.defaults import BACKBONE
from shotfit.common.errors import ShotfitError, warn
from shotfit.common.options import Options
from shotfit.common.registry import AnyOptions
from shotfit.datasets.dataset import Dataset
from shotfit.datasets.templates import as_templates
from shotfit.fitting.request import Request, check_precision
from shotfit.methods.registry import METHODS
from shotfit.saving import models
from shotfit.training.task import Recipe

_MOST_VALIDATION_SHOTS = 4

Digest = Callable[[Dataset], str]


@dataclass(frozen=True)
class Engine:
    """A backbone by name, so that any process can open it."""

    backbone: str
    device: str | None
    precision: str
    torchvision: bool = field(default=False, compare=False)  # both kinds share one opening

    def open(self) -> Backbone:
        return _opened(self).like_torchvision if self.torchvision else _opened(self)


@lru_cache(1)
def _opened(engine: Engine) -> Backbone:
    # A run's id holds the word "auto", so what it means must not change within a folder.
    return load_backbone(
        engine.backbone, device=engine.device, precision=engine.precision, auto_int8=False
    )


@dataclass(frozen=True)
class Run:
    id: str
    model_id: str  # runs that share it share one trained model
    former: Ids  # those that format 1 gave it
    model: Request | Path
    engine: Engine
    parts: dict[str, Dataset]
    adaptation: Adaptation | None
    seed: int
    by_epoch: bool
    projects: bool  # it keeps a t-SNE of its features
    facts: dict[str, Any]  # the columns of its row that are known beforehand
    is_transfer: bool = False  # it is scored on another dataset than the one that it learned
    target_template: str | None = None  # in place of the model's own, on that dataset


@dataclass(frozen=True)
class Grid:
    protocol: Protocol
    data: Sequence[str]
    reader: Reader
    variants: Sequence[Variant]
    shots: Sequence[Shots]
    seeds: Sequence[int]
    recipe: Recipe = "fast"
    templates: Sequence[str] = ()
    by_epoch: bool = False
    backbone: str | None = None
    device: str | None = None
    precision: str = "auto"


class Planner:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        protocol = grid.protocol
        if protocol.transfers and len(grid.data) < 2:
            raise ShotfitError(f"{protocol.name} needs --data for the source, then each target.")
        if grid.by_epoch and not protocol.scores_halves:
            raise ShotfitError("--by-epoch follows base and novel accuracy. Use base-to-novel.")
        kinds = [(v.method, v.settings) for v in grid.variants if not isinstance(v.method, Path)]
        learns = any(kind.parse(settings).traits.learns for kind, settings in kinds)
        # Base and novel classes follow the order of the training split, whoever is scored.
        trains = learns or protocol.name != "test-time"
        self.sources = [
            grid.reader.read(name, for_training=trains and not (protocol.transfers and number))
            for number, name in enumerate(grid.data)
        ]
        for source in self.sources:
            protocol.check(source.place, source.scored, source.classes)
        self._samples: dict[tuple[str, Shots, int], tuple[Dataset, Dataset]] = {}
        self._inherited: dict[type[Options], dict[str, None]] = {}
        self._digest: Digest = cache(partial(data_digest, content_of=cache(content_or_nothing)))
        self._former_digest: Digest = cache(format_1_digest)
        self._source_digests = self._told_apart(self.sources)
        self._summary: Callable[[Path], dict[str, Any]] = cache(models.summary)
        _opened.cache_clear()  # a local folder may hold other weights by now

    def runs(self) -> list[Run]:
        runs = {run.id: run for run in self._each_run()}
        for (place, shots, seed), (train, _) in self._samples.items():
            fewest = min(Counter(train.targets).values(), default=0)
            if shots != "all" and fewest < shots and seed == self.grid.seeds[0]:
                warn(
                    f"{place} has as few as {fewest} training images a class, so its "
                    f"{shots}-shot runs use those that there are."
                )
        for kind, keys in self._inherited.items():
            if keys:
                warn(
                    f"{kind.name} takes its {', '.join(keys)} from {built_in(kind).name}'s "
                    "published settings, whatever its defaults() gives. Use --set for others."
                )
        return list(runs.values())

    def _told_apart(self, sources: Sequence[Source]) -> dict[str, str]:
        """What stands for each place in an id. Copies that are both given stay two datasets."""
        digests: dict[str, str] = {}
        for source in sources:
            # A run's model has the contents of its own shots, so the rest need not be read.
            listing = data_digest(source.train, lambda _: "")
            own = digest(source.entry and source.place, listing, self._digest(source.scored))
            while own in digests.values():
                own = digest(own)
            digests[source.place] = own
        return digests

    def _each_run(self) -> Iterator[Run]:
        grid = self.grid
        for target in self.sources:
            source = self.sources[0] if grid.protocol.transfers else target
            parts = grid.protocol.parts(target.scored, target.classes)
            for variant, shots, seed in product(grid.variants, grid.shots, grid.seeds):
                yield self._run(variant, source, target, parts, shots, seed)

    def _run(
        self,
        variant: Variant,
        source: Source,
        target: Source,
        parts: dict[str, Dataset],
        shots: Shots,
        seed: int,
    ) -> Run:
        grid, model = self.grid, variant.method
        check_precision(grid.recipe, grid.precision)
        if isinstance(model, Path):
            saved = self._summary(model)
            engine = Engine(grid.backbone or saved["backbone"]["id"], grid.device, grid.precision)
            name, model_id = saved["method"], saved["sha256"][:16]
            former_model_id = model_id
            request: Request | Path = model.resolve()
        else:
            is_paper = grid.recipe == "paper"
            engine = Engine(grid.backbone or BACKBONE, grid.device, grid.precision, is_paper)
            request = self._request(variant, source, shots, seed)
            name = METHODS.reference(model)
            model_id = self._model_id(request, engine.open(), self._digest)
            former_model_id = self._model_id(request, engine.open(), self._former_digest)
        adaptation, adaptation_name = None, ""
        if variant.adaptation:
            adaptation = self._options(variant.adaptation, variant.adaptation_settings, target)
            adaptation_name = ADAPTATIONS.reference(variant.adaptation)
        is_saved = isinstance(request, Path)
        facts: dict[str, Any] = {
            "protocol": grid.protocol.name,
            "data": target.place,
            "source": source.place if grid.protocol.transfers else "",
            "method": name,
            "saved_model": str(request) if is_saved else "",
            "settings": variant.settings,
            "adaptation": adaptation_name,
            "adaptation_settings": variant.adaptation_settings,
            "shots": None if is_saved else shots,
            "seed": seed,
            "backbone": engine.open().name,
            "recipe": grid.recipe,
            "template": list(grid.templates),
            "split": grid.reader.split,
            "limit": grid.reader.limit,
            "official": source.is_official and target.is_official,
        }
        by_epoch = grid.by_epoch and seed == grid.seeds[0] and not (is_saved or adaptation)
        former_tests = [self._former_digest(part) for part in parts.values()]
        contents = {key: self._source_digests.get(facts[key]) for key in ("data", "source")}
        how = adaptation and code_digest(adaptation, grid.recipe), grid.precision, by_epoch
        options = asdict(adaptation) if adaptation else None
        return Run(
            id=digest(facts | contents, model_id, how),
            model_id=model_id,
            former=Ids(digest(facts, former_model_id, former_tests, how), former_model_id),
            model=request,
            engine=engine,
            parts=parts,
            adaptation=adaptation,
            seed=seed,
            by_epoch=by_epoch,
            projects=(shots, seed) == (grid.shots[-1], grid.seeds[0]) and not adaptation,
            facts=facts
            | {
                "swept": variant.swept,
                "adaptation_options": options,
                "data_digest": contents["data"],
            },
            is_transfer=target is not source,
            target_template=self._target_template(model, target),
        )

    def _target_template(self, method: type[Options] | Path, target: Source) -> str | None:
        grid = self.grid
        if isinstance(method, Path) or grid.recipe != "paper" or grid.templates or not target.entry:
            return None
        return target_template(built_in(method).name, grid.protocol.name, target.entry.name)

    def _request(self, variant: Variant, source: Source, shots: Shots, seed: int) -> Request:
        assert not isinstance(variant.method, Path)
        grid, data = self.grid, source.entry.name if source.entry else ""
        method = self._options(variant.method, variant.settings, source)
        template = usual_template(grid.protocol.name, data)
        if grid.recipe == "paper":
            parent = built_in(variant.method).name
            template = published_template(parent, grid.protocol.name, data) or template
        templates = as_templates(grid.templates or template)
        if not method.traits.learns:
            nothing = Dataset((), (), ())
            return Request(method, nothing, source.classes, templates, grid.recipe, seed=0)
        train, val = self._sample(source, shots, seed)
        return Request(method, train, (), templates, grid.recipe, seed, val or None)

    def _options(self, kind: type[AnyOptions], settings: Settings, source: Source) -> AnyOptions:
        if self.grid.recipe != "paper":
            return kind.parse(settings)
        data = source.entry.name if source.entry else ""
        options = published_options(kind, settings, self.grid.protocol.name, data)
        # What a subclass's `defaults` computes cannot be seen here, and a preset comes before it.
        if getattr(kind, "defaults", None) is not getattr(built_in(kind), "defaults", None):
            plain = asdict(kind.parse(settings))
            taken = self._inherited.setdefault(kind, {})
            taken |= {key: None for key, value in asdict(options).items() if value != plain[key]}
        return options

    def _sample(self, source: Source, shots: Shots, seed: int) -> tuple[Dataset, Dataset]:
        """Training and validation images, which depend on no method."""
        if (key := (source.place, shots, seed)) not in self._samples:
            count = len(source.train) if shots == "all" else shots
            val = source.val.sample(min(count, _MOST_VALIDATION_SHOTS), seed)
            train, val = (
                self.grid.protocol.training(data, source.classes)
                for data in (source.train.sample(count, seed), val)
            )
            self._samples[key] = train, val
        return self._samples[key]

    def _model_id(self, request: Request, backbone: Backbone, of_data: Digest) -> str:
        return digest(
            code_digest(request.method, request.recipe),
            [of_data(data) for data in (request.data, request.val) if data],
            (request.classes, request.templates, request.recipe, request.seed),
            (backbone.fingerprint, backbone.preprocessing, self.grid.precision),
        )
