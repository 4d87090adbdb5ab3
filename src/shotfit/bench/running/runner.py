"""Doing one run: training its model or finding it, scoring it, and keeping what it gave."""

import platform
import traceback
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from pathlib import Path

from torch import Tensor, nn

from shotfit.bench.analyses import tsne
from shotfit.bench.planning.grid import Run
from shotfit.bench.records import Folder, Record, write_table
from shotfit.bench.reporting.summary import harmonic_mean
from shotfit.bench.running.meter import metered
from shotfit.bench.running.views import SharedViews
from shotfit.common.defaults import MIN_CONFIDENCE, VERSION
from shotfit.common.errors import ShotfitError, listed, warn
from shotfit.datasets.classes import match_labels
from shotfit.features.cache import FeatureCache
from shotfit.features.encoder import Encoder
from shotfit.fitting.checkpoint import Checkpoint, until_done
from shotfit.fitting.fit import fit_unassessed
from shotfit.fitting.intake import Intake
from shotfit.fitting.request import Request
from shotfit.images.decoding import name_of
from shotfit.predictions.evaluation import Answer, evaluation
from shotfit.predictions.rows import FIXED_COLUMNS
from shotfit.saving import models
from shotfit.scoring.predictor import Predictor, refuse_new_classes
from shotfit.stream import Encode, Stream

_SCORED_EPOCHS = 5  # after the start, with --by-epoch
_CHECKPOINT_SECONDS = 60  # so seldom that writing adds nothing to a fit's measured time


def execute(
    run: Run, folder: Folder, cache: bool, progress: bool, shared: SharedViews | None
) -> Record:
    """The run's record, which is also kept. A failure is recorded, not raised."""
    libraries = {"shotfit": VERSION} | {name: version(name) for name in ("torch", "transformers")}
    record = Record(
        **run.facts,
        run=run.id,
        model=run.model_id,
        versions=libraries | {"python": platform.python_version()},
        started=datetime.now(UTC).isoformat(),
    )
    try:
        record = _Runner(run, folder, cache, progress, shared).completed(record)
    except Exception as error:  # a researcher's own method can raise anything
        record = replace(record, status="failed", error=cause_of(error))
    folder.keep(record)
    return record


def check_classes(run: Run) -> None:
    """Refuse before training, rather than after, a method that could not be scored."""
    if isinstance(run.model, Request):
        for part in run.parts.values():
            matches = match_labels([known.label for known in part.classes], run.model.classes)
            new = [known for known, at in zip(part.classes, matches, strict=True) if at is None]
            refuse_new_classes(run.model.method, new)


class _Runner:
    def __init__(
        self, run: Run, folder: Folder, cache: bool, progress: bool, shared: SharedViews | None
    ) -> None:
        self.run, self.folder, self.cache, self.progress = run, folder, cache, progress
        self.backbone = run.engine.open()
        self.encode: Encode = partial(shared.stream, run.model_id) if shared else Encoder.stream
        self.states: dict[int, dict[str, Tensor]] = {}
        self.features: dict[str, list[Tensor]] = {name: [] for name in run.parts}

    def completed(self, record: Record) -> Record:
        check_classes(self.run)
        predictor = self._predictor()
        if self.run.is_transfer:
            predictor = predictor.transferred(self.run.target_template)
        with metered(self.backbone.device) as test:
            answers = {name: self._answers(predictor, name) for name in self.run.parts}
        scores = {name: evaluation(each) for name, each in answers.items()}
        rows = [
            asdict(row) | {"truth": truth, "part": name if len(answers) > 1 else ""}
            for name, each in answers.items()
            for truth, row in each
        ]
        write_table(self._file("predictions.csv"), [*FIXED_COLUMNS, "truth", "part"], rows)
        if self.run.projects:
            for name, each in answers.items():
                self._project(name, each)
        if self.states:
            self._score_epochs(predictor, {name: score.accuracy for name, score in scores.items()})

        if "accuracy" in scores:
            whole = scores["accuracy"]
            record = replace(record, accuracy=whole.accuracy, macro_f1=whole.macro_f1)
        else:
            base, novel = scores["base"].accuracy, scores["novel"].accuracy
            record = replace(
                record, base=base, novel=novel, harmonic_mean=harmonic_mean(base, novel)
            )
        training = predictor.training
        return replace(
            record,
            options=asdict(predictor.method),
            images=sum(score.images for score in scores.values()),
            unreadable=training.get("unreadable", 0)
            + sum(len(s.unreadable) for s in scores.values()),
            parameters=sum(map(Tensor.numel, predictor.model.state_dict().values())),
            seconds=round(training.get("seconds", 0) + test.seconds, 3),
            fit_seconds=training.get("seconds"),
            test_seconds=round(test.seconds, 3),
            peak_memory_mb=max(training.get("peak_memory_mb", 0), test.megabytes),
            precision=self.backbone.precision,
            device=self.backbone.device.type,
        )

    def _predictor(self) -> Predictor:
        if isinstance(request := self.run.model, Path):
            return self._entered(request)
        shots = [
            {"path": name_of(image), "label": request.data.classes[target].label}
            for image, target in zip(request.data.images, request.data.targets, strict=True)
        ]
        write_table(self._file("shots.csv"), ["path", "label"], shots)
        path = self.folder.model(self.run.model_id)
        if path.exists() and not self.run.by_epoch:
            return models.load(path, self.backbone)
        # A checkpoint lacks the earlier epochs that --by-epoch scores, and takes memory, which
        # --no-cache is there to measure.
        place = path.with_suffix(".checkpoint") if self.cache and not self.run.by_epoch else None
        with until_done(place, _CHECKPOINT_SECONDS) as checkpoint:
            models.save(predictor := self._trained(request, checkpoint), path)
        return predictor

    def _trained(self, request: Request, checkpoint: Checkpoint | None) -> Predictor:
        cache = FeatureCache() if self.cache else None
        intake = Intake(Encoder(self.backbone, cache), self.progress)
        watch = self._watch if self.run.by_epoch else None
        with metered(self.backbone.device) as usage:
            predictor, _ = fit_unassessed(request, intake, watch, checkpoint=checkpoint)
        seconds = usage.seconds + (checkpoint.earlier_seconds if checkpoint else 0)
        costs = {"seconds": round(seconds, 3), "peak_memory_mb": usage.megabytes}
        training = predictor.training | costs | {"unreadable": len(intake.unreadable)}
        return replace(predictor, training=training)

    def _entered(self, path: Path) -> Predictor:
        predictor = models.load(path, self.backbone)
        counts = predictor.training.get("images_per_class", {})
        novel = self.run.parts["novel"].classes if "novel" in self.run.parts else ()
        if seen := [known.label for known in novel if counts.get(str(known.label))]:
            warn(f"{path} was trained on {listed(seen)}, which count as novel here.")
        return predictor

    def _answers(self, predictor: Predictor, name: str) -> list[Answer]:
        part = self.run.parts[name]
        stream = Stream(
            predictor.with_classes(part.classes),
            self.run.adaptation,
            cache=self.cache,
            progress=self.progress,
            on_features=partial(self._see, self.features[name]),
            encode=self.encode,
        )
        return stream.answers(part, MIN_CONFIDENCE, self.run.seed)

    def _see(self, seen: list[Tensor], features: Tensor) -> None:
        seen += features[: tsne.MOST_POINTS - len(seen), 0, : self.backbone.width].cpu()

    def _project(self, name: str, answers: list[Answer]) -> None:
        labels = [truth for truth, row in answers if row.status != "error"][: tsne.MOST_POINTS]
        if len(labels) >= tsne.LEAST_POINTS:
            rows = tsne.points(self.features[name][: len(labels)], labels)
            write_table(self._file(f"{tsne.name_for(name)}.csv"), list(rows[0]), rows)

    def _watch(self, model: nn.Module, done: int, epochs: int) -> None:
        if done in {round(epochs * n / _SCORED_EPOCHS) for n in range(_SCORED_EPOCHS + 1)}:
            self.states[done] = {name: t.clone() for name, t in model.state_dict().items()}

    def _score_epochs(self, last: Predictor, reported: dict[str, float]) -> None:
        """A fit may go on after its last epoch, so that point is the finished model's."""
        rows = []
        *earlier, final = sorted(self.states)
        for epoch in earlier:
            predictor = Predictor.restored(
                last.method, self.backbone, last.classes, last.model.templates, self.states[epoch]
            )
            scores = {
                name: evaluation(self._answers(predictor, name)).accuracy for name in self.run.parts
            }
            rows.append({"epoch": epoch, **scores})
        rows.append({"epoch": final, **reported})
        write_table(self._file("epochs.csv"), list(rows[0]), rows)

    def _file(self, name: str) -> Path:
        return self.folder.file(self.run.id, name)


def cause_of(error: Exception) -> str:
    if isinstance(error, ShotfitError):
        return str(error)
    last = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({last.filename}, line {last.lineno})"
