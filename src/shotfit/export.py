"""A fitted model as one ONNX graph, from pixels to probabilities."""

import json
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from shotfit.common.defaults import VERSION
from shotfit.common.errors import ShotfitError, flag
from shotfit.methods.registry import methods_that
from shotfit.outputs import check_output, holds, write_output
from shotfit.scoring.predictor import Predictor

LIMIT_BYTES = 2**31 - 1  # of a protobuf message
_OPSET = 20


def export(predictor: Predictor, path: Path) -> None:
    """`predictor` must be on the CPU, in fp32. Its frozen image features may be in int8."""
    check_output(path)
    if not find_spec("onnxscript"):
        raise ShotfitError("Exporting needs an extra: pip install '.[onnx]' in shotfit's folder.")
    if predictor.method.traits.text_per_image:
        raise ShotfitError(
            f"A {predictor.method.name} model cannot be exported: it writes new class texts for "
            "every image, so it has no fixed ones. These methods can: "
            f"{methods_that(lambda traits: not traits.text_per_image)}."
        )
    if predictor.backbone.is_int8 and predictor.method.traits.image_tower:
        raise ShotfitError(
            f"A {predictor.method.name} model changes the image tower, so it cannot be exported "
            f"in int8. Leave {flag('precision')} out."
        )
    size = predictor.backbone.preprocessing.size
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    graph = _Graph(predictor).eval()
    with torch.no_grad():
        # Tracing must not be what builds the plain weights and the class features.
        with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            graph(pixels)
        shapes = ({0: torch.export.Dim("images")},)
        # Only strict tracing follows len(), which would otherwise fix the batch size.
        traced = torch.export.export(graph, (pixels,), dynamic_shapes=shapes, strict=True)
    program = torch.onnx.export(
        traced.run_decompositions({torch.ops.aten.scaled_dot_product_attention.default: _attend}),
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamic_shapes=shapes,
        custom_translation_table={torch.ops.shotfit.integer_product.default: _integer_product},
        opset_version=_OPSET,
        verbose=False,
    )
    assert program is not None
    model = program.model
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model.metadata_props.update(
        classes=json.dumps([known.label for known in predictor.classes]),
        preprocessing=json.dumps(_resizing(predictor)),
        shotfit_version=VERSION,
    )
    if predictor.multi_label:
        model.metadata_props["lines"] = json.dumps(predictor.lines.tolist())
    weights = sum(v.const_value.nbytes for v in model.graph.initializers.values() if v.const_value)
    if weights > 0.99 * LIMIT_BYTES:  # the rest is for the nodes
        raise ShotfitError(
            f"Cannot write {path}: the weights take {weights / 2**30:.1f} GB, and an ONNX file "
            "holds at most 2 GB. Fit on a smaller backbone."
        )
    write_output(path, program.model_proto.SerializeToString(), is_exported)


def is_exported(path: Path) -> bool:
    return holds(b"\x0a\x0fshotfit_version", path)  # as a key of the metadata


class _Graph(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor
        self.model = predictor.model  # Older releases of torch trace only a submodule's tensors.

    def forward(self, pixels: Tensor) -> Tensor:
        return self.predictor.probabilities(self.predictor.model.image_features(pixels))


def _attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """The exporter's own translation takes only four axes, and C-VTE's attention has three."""
    scale: float = query.shape[-1] ** -0.5
    return (scale * query @ key.mT).softmax(-1) @ value


def _integer_product(x: Any, weight: Any, zero: Any) -> Any:
    from onnxscript import opset20

    return opset20.MatMulInteger(x, weight, zero)


def _resizing(predictor: Predictor) -> dict[str, int | None]:
    """What the caller must do. The mean and deviation are inside the graph."""
    preprocessing = asdict(predictor.backbone.preprocessing)
    return {key: preprocessing[key] for key in ("size", "short_side", "resample")}
