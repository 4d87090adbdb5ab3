"""Adaptations by name."""

from shotfit.adapt import TDA, TPT, DynaPrompt, StatA, Zero
from shotfit.adapt.contract import Adaptation
from shotfit.options import Registry

ADAPTATIONS: Registry[Adaptation] = Registry("adaptation", TPT, DynaPrompt, Zero, TDA, StatA)
