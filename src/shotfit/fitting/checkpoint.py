"""The file from which a stopped fit goes on, and what must be the same for it to."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import Any

from shotfit.common.defaults import VERSION
from shotfit.common.errors import ShotfitError, warn
from shotfit.common.files import StrPath, check_writable, only_writer, set_aside
from shotfit.fitting.epoch import Epoch
from shotfit.fitting.intake import Intake
from shotfit.saving.sealed import SealedFormat
from shotfit.training.contract import Method
from shotfit.training.snapshots import Snapshot
from shotfit.training.task import Images, Task

# Epochs go unsaved while writing has taken more than these seconds and this share of the time.
_FREE_SECONDS, _SHARE = 1.0, 0.05


class _Format(SealedFormat):
    def damaged(self, path: Path, cause: object) -> ShotfitError:
        return ShotfitError(
            f"{path} is damaged or is not a shotfit checkpoint: {cause}. Move it away, and the "
            "fit starts afresh."
        )


_FILE = _Format("shotfit_checkpoint", "checkpoint", version=1)


class Checkpoint:
    """It holds the epochs so far, and for each stage a snapshot after its latest one.

    A fit that does not train never opens it, and so leaves the file alone. Writes are at least
    `interval` seconds apart, and the first waits as long.
    """

    def __init__(self, path: Path, locks: ExitStack, interval: float) -> None:
        self.path, self._locks, self._interval = path, locks, interval
        self.is_open = False
        self.earlier_seconds = 0.0  # that the epochs which it held had taken

    def open(self, fit: dict[str, Any]) -> tuple[list[Epoch], list[Snapshot]]:
        """What an earlier run of the fit with these `facts_of` it has left."""
        self._locks.enter_context(only_writer(self.path))
        self._fit, self._opened, self._writing = fit, monotonic(), 0.0
        self._written = self._opened
        history, snapshots = self._read() if self.path.exists() else ([], [])
        self.is_open, self.earlier_seconds = True, history[-1].seconds if history else 0.0
        return history, snapshots

    @property
    def is_due(self) -> bool:
        is_cheap = self._writing <= _FREE_SECONDS + _SHARE * ((now := monotonic()) - self._opened)
        return is_cheap and now - self._written >= self._interval

    def write(self, history: Sequence[Epoch], snapshots: Sequence[Snapshot]) -> None:
        self._written = start = monotonic()
        description = {
            "fit": self._fit,
            "history": list(map(vars, history)),
            "stages": [[snapshot.outline, len(snapshot.tensors)] for snapshot in snapshots],
        }
        tensors = {
            f"{stage}.{number}": tensor
            for stage, snapshot in enumerate(snapshots)
            for number, tensor in enumerate(snapshot.tensors)
        }
        try:
            _FILE.write(self.path, description, tensors)
            self._writing += monotonic() - start
        except ShotfitError as error:  # The model may yet find room, and is what matters.
            warn(f"{error} Training goes on, but keeps no further checkpoint.")
            self._writing = float("inf")

    def _read(self) -> tuple[list[Epoch], list[Snapshot]]:
        saved, tensors = _FILE.read(self.path)
        if other := next((k for k, v in self._fit.items() if saved["fit"].get(k) != v), None):
            warn(f"{self.path} is from a fit with another {other}, so this one starts afresh.")
            set_aside(self.path)
            return [], []
        snapshots = [
            Snapshot(outline, [tensors[f"{stage}.{number}"] for number in range(count)])
            for stage, (outline, count) in enumerate(saved["stages"])
        ]
        return [Epoch(**epoch | {"replayed": True}) for epoch in saved["history"]], snapshots


@contextmanager
def until_done(
    place: StrPath | Checkpoint | None, interval: float = 0.0
) -> Iterator[Checkpoint | None]:
    """A checkpoint that is deleted if the block ends well, unless an outer block made it."""
    if place is None or isinstance(place, Checkpoint):
        yield place
        return
    check_writable(path := Path(place))
    with ExitStack() as locks:
        yield (checkpoint := Checkpoint(path, locks, interval))
        if checkpoint.is_open:
            path.unlink(missing_ok=True)


def facts_of(method: Method, seed: int, task: Task, intake: Intake) -> dict[str, Any]:
    """All that decides a fit, under the words for each in a message."""

    def digest(images: Images | None) -> str:
        contents = [intake.digest(source) for source in images.sources] if images else []
        return _digest(contents, images.targets.tolist() if images else [])

    backbone = task.backbone
    return {
        "version of shotfit": VERSION,
        "method": method.name,
        **{f"option {key}": repr(value) for key, value in asdict(method).items()},
        "version of the method's code": _digest(*_own_code(method)),
        "recipe": task.recipe,
        "seed": seed,
        "backbone": _digest(backbone.fingerprint, backbone.towers, backbone.preprocessing),
        "device": backbone.device.type,
        "precision": backbone.precision,
        "set of templates": _digest(task.templates),
        "set of classes": _digest(task.names),
        "set of training images and labels": digest(task.train),
        "set of validation images": digest(task.val),
        "set of unlabelled images": digest(task.unlabelled),
    }


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _own_code(method: Method) -> Iterator[str]:
    """The source of a researcher's classes, function by function: a notebook has no file."""
    for kind in *type(method).__mro__, *method.model_class().__mro__:
        if kind.__module__.partition(".")[0] not in ("shotfit", "torch"):
            for member in vars(kind).values():
                function = getattr(member, "fget", getattr(member, "func", member))  # a property
                with suppress(OSError):  # as for those that `dataclass` writes
                    yield inspect.getsource(function) if inspect.isfunction(function) else ""
