"""The parameter counts of the papers, on backbones that have their shapes and no weights."""

from dataclasses import replace

import pytest
import torch
import transformers

from shotfit.backbones import Backbone, huggingface
from shotfit.backbones.checkpoint import TowerShape
from shotfit.methods import MMRL, ProDA, Skip
from shotfit.training.task import Task


def base_size(folder):
    """ViT-B/16 of the folder's family. Each weight is one zero, seen at its full shape."""
    tiny = huggingface.read(str(folder), None, folder)
    config = transformers.AutoConfig.for_model(tiny.family, vision_config={"patch_size": 16})
    with torch.device("meta"):
        shapes = transformers.AutoModel.from_config(config).state_dict()
    weights = {name: torch.zeros(()).expand(tensor.shape) for name, tensor in shapes.items()}
    text, image = (
        TowerShape(tower.hidden_size, tower.num_hidden_layers, 8, "gelu", 1e-5)
        for tower in (config.text_config, config.vision_config)
    )
    checkpoint = replace(tiny, weights=weights, text=text, image=image)
    return Backbone(checkpoint, torch.device("cpu"), torch.float32)


@pytest.mark.parametrize(
    ("kind", "family", "count"),
    [
        (ProDA, "clip", 262_144),
        (MMRL, "clip", 4_992_256),
        (MMRL, "siglip", 6_108_160),
        (Skip, "clip", 62_099_456),
        (Skip, "siglip", 92_735_232),
    ],
)
def test_the_number_of_parameters(request, monkeypatch, kind, family, count):
    monkeypatch.setattr("shotfit.backbones.checkpoint.Checkpoint.fingerprint", lambda _: "")
    backbone = base_size(request.getfixturevalue(family))
    task = Task(backbone, ("red", "blue"), ("a photo of a {}.",), "paper", range(32))
    model = kind().filled(kind().defaults(task)).build(backbone, task.names, task.templates)
    assert sum(parameter.numel() for parameter in model.parameters()) == count
