"""The rows of `Stream.label`, computed on a cluster's workers."""

import os
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from shotfit.adapt.contract import Adaptation
from shotfit.backbones.hardware import pick_device
from shotfit.common.errors import ShotfitError
from shotfit.common.progress import track
from shotfit.common.streams import batches
from shotfit.distributed.tasks import Cluster
from shotfit.predictions.rows import Row
from shotfit.saving import models
from shotfit.scoring.predictor import Predictor
from shotfit.stream import Stream

# Images a task. Whole batches of the encoder, so that its sums round as they do in one process.
_ON_CPU, _ON_GPU, _WITH_VIEWS = 64, 1024, 16


class Packed(NamedTuple):
    file: bytes
    backbone: str
    method: type  # unpickling it imports a user's own module, which the file alone never does


@dataclass(frozen=True)
class Labeller:
    """All that a worker needs, but for the images and the backbone."""

    model: Packed
    adaptation: Adaptation | None
    top: int
    min_confidence: float
    device: str | None
    precision: str
    cache: bool

    def rows(self, cluster: Cluster, paths: Sequence[str]) -> Iterator[Row]:
        on_gpus = cluster.uses_gpus(self.device)
        size = _WITH_VIEWS if self.adaptation else _ON_GPU if on_gpus else _ON_CPU
        absolute = (str(Path(path).absolute()) for path in paths)
        answers = chain.from_iterable(
            cluster.map(self._label, batches(absolute, size), self.device)
        )
        counted = track(answers, "Labelling", len(paths), show=True)
        for path, (row, blind_host) in zip(paths, counted, strict=True):
            if blind_host and os.access(path, os.R_OK):
                raise ShotfitError(
                    f"The Ray worker on {blind_host} cannot see {row.path}. Every node needs the "
                    "images at the same path, as on a shared drive."
                )
            yield replace(row, path=path)

    def _label(self, paths: list[str]) -> list[tuple[Row, str]]:
        """Each row, and this machine's name if the file is out of its reach."""
        rows = _opened(self).label(paths, top=self.top, min_confidence=self.min_confidence)
        return [(row, "" if os.access(row.path, os.R_OK) else socket.gethostname()) for row in rows]


def packed(predictor: Predictor) -> Packed:
    return Packed(models.to_bytes(predictor), predictor.backbone.name, type(predictor.method))


@lru_cache(maxsize=1)  # a worker's process outlives its tasks
def _opened(labeller: Labeller) -> Stream:
    device = str(pick_device(labeller.device))  # or its refusal would be blamed on the backbone
    try:
        predictor = models.from_bytes(labeller.model.file, device, labeller.precision)
    except ShotfitError as error:
        raise ShotfitError(
            f"The Ray worker on {socket.gethostname()} cannot open the backbone "
            f"'{labeller.model.backbone}'. Every node needs the same weights: from the hub, or in "
            "one shared folder given as --backbone."
        ) from error
    return Stream(predictor, labeller.adaptation, cache=labeller.cache)
