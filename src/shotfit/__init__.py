"""Turn a few labelled images into a classifier by adapting a frozen SigLIP or CLIP."""

from importlib import import_module
from typing import TYPE_CHECKING

from shotfit.errors import ShotfitError, ShotfitWarning

if TYPE_CHECKING:
    from shotfit.classifier import Classifier, load

__all__ = ["Classifier", "ShotfitError", "ShotfitWarning", "load"]


def __getattr__(name: str) -> object:
    """Import torch only when it is needed, so that `shotfit --help` answers at once."""
    if name in ("Classifier", "load"):
        return getattr(import_module("shotfit.classifier"), name)
    if name in ("adapt", "extend", "methods"):
        return import_module(f"shotfit.{name}")
    raise AttributeError(f"module 'shotfit' has no attribute '{name}'")
