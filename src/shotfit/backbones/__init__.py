"""Frozen vision-language models that take prompts as arguments."""

from shotfit.backbones.backbone import Backbone, load_backbone
from shotfit.backbones.packing import PackedTexts, slots
from shotfit.backbones.tower import LowRank, Updates

__all__ = ["Backbone", "LowRank", "PackedTexts", "Updates", "load_backbone", "slots"]
