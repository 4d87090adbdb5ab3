"""What a method takes: parameters, time, memory and operations.

As in the papers, a GFLOP is 10^9 multiply-adds, counted in the forward pass for one image with all
class texts. In training it is that of the loss, which includes any pass of a frozen teacher.
"""

import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from statistics import mean
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from shotfit.backbones import Backbone
from shotfit.bench.planning.grid import Run
from shotfit.bench.reporting.results import Results
from shotfit.bench.reporting.tables import Table
from shotfit.common.errors import ShotfitError, flag
from shotfit.features.encoder import Encoder
from shotfit.fitting.fit import fit_unassessed
from shotfit.fitting.intake import Intake
from shotfit.fitting.request import Request
from shotfit.scoring.predictor import Predictor
from shotfit.training.contract import Batch
from shotfit.training.loop import Trained

_BATCHES = 1, 4, 100
_COLUMNS = {  # the title and the format of each
    "percent": ("Parameters, % of the backbone's", ".3g"),
    "train_gflops": ("GFLOPs, training", ",.1f"),
    "test_gflops": ("GFLOPs, testing", ",.1f"),
} | {f"rate_{size}": (f"Images/s, batch {size}", ",.1f") for size in _BATCHES}
_REMARK = (
    "A GFLOP is a billion multiply-adds, in the forward pass for one image and every class text. "
    "The rates keep the class features, as prediction does, and leave out reading the files."
)


def of_runs(results: Results) -> Iterator[Table]:
    """What the runs themselves took: parameters, time and memory."""
    rows = []
    for variant, every in results.study.rows().items():
        if runs := [run for run in every if run.status == "ok"]:
            fits = [run.fit_seconds for run in runs if run.fit_seconds is not None]
            rows.append(
                [
                    variant,
                    f"{max(run.parameters or 0 for run in runs):,}",
                    f"{mean(fits):,.1f}" if fits else "-",
                    f"{mean(1000 * (run.test_seconds or 0) / run.images for run in runs):,.1f}",
                    f"{max(run.peak_memory_mb or 0 for run in runs):,}",
                ]
            )
    header = ["Method", "Parameters", "Fit, s", "Test, ms an image", "Peak memory, MB"]
    yield Table(f"Cost, with any cached features: {results.study.caption}", header, rows)


def compute(results: Results) -> Iterator[Table]:
    """Operations, images a second and size, as in PromptSRC's Table 7 and MaPLe's Table 6."""
    rows = [
        [title, *(format(float(row[k]), f) if row[k] else "-" for k, (_, f) in _COLUMNS.items())]
        for title, run in results.kept("compute.csv")
        for row in results.folder.read(run.run, "compute.csv", *_COLUMNS)
    ]
    header = ["Model", *(title for title, _ in _COLUMNS.values())]
    yield Table(f"Compute: {results.study.conditions}", header, rows, [_REMARK])


def measure_compute(predictor: Predictor, run: Run) -> list[dict[str, Any]]:
    if (backbone := predictor.backbone).is_int8:
        raise ShotfitError(
            f"Operations in int8 cannot be counted. Give {flag('precision', 'auto')}."
        )
    predictor = predictor.with_classes(next(iter(run.parts.values())).classes)
    values = sum(tensor.numel() for tensor in predictor.model.state_dict().values())
    row = {
        "percent": 100 * values / backbone.parameter_count,
        "train_gflops": _training(predictor, run.model) if isinstance(run.model, Request) else None,
        "test_gflops": _testing(predictor),
    }
    return [row | {f"rate_{size}": _rate(predictor, size) for size in _BATCHES}]


def _training(predictor: Predictor, request: Request) -> float | None:
    """A saved model lacks what a fit prepares for its loss, so this makes a fit of no steps."""
    method, backbone = predictor.method, predictor.backbone
    if not (isinstance(method, Trained) and method.epochs):
        return None
    stages: dict[str, Any] = {key: 0 for key in method.option_names() if key.endswith("epochs")}
    idle = replace(request, method=replace(method, **stages), data=request.data.sample(1, 0))
    model = fit_unassessed(idle, Intake(Encoder(backbone), progress=False))[0].model
    pixels, label = _blank(backbone, 1), torch.zeros(1, dtype=torch.long, device=backbone.device)

    def step() -> None:
        frozen = cache(lambda: backbone.encode_images(pixels, taps=model.taps))
        model.loss(Batch(label, lambda: pixels, frozen))

    _gflops(step)  # what only the first step computes is no part of a step
    return _gflops(step)


def _testing(predictor: Predictor) -> float:
    fitted, backbone = predictor.model, predictor.backbone
    backbone.encode_templates(("{}",), ("a",))  # in place of the class features that it has kept
    model = Predictor.restored(
        predictor.method, backbone, predictor.classes, fitted.templates, fitted.state_dict()
    ).model
    return _gflops(lambda: model.logits(model.image_features(_blank(backbone, 1))))


@torch.no_grad()
def _gflops(work: Callable[[], object]) -> float:
    # The counter knows neither oneDNN's products nor the CPU's fused attention.
    plain = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with plain, sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        work()
    return float(counter.get_total_flops()) / 2e9


@torch.no_grad()
def _rate(predictor: Predictor, size: int) -> float:
    pixels = _blank(predictor.backbone, size)
    timer = timeit.Timer(lambda: predictor.logits(predictor.model.image_features(pixels)).cpu())
    timer.timeit(1)  # the first call prepares kernels
    calls, seconds = timer.autorange()
    return size * calls / seconds


def _blank(backbone: Backbone, count: int) -> torch.Tensor:
    size = backbone.preprocessing.size
    return torch.zeros(count, size, size, 3, dtype=torch.uint8, device=backbone.device)
