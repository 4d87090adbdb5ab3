"""Opening pickles of format 1, which name classes by the modules that they were then in."""

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

# Each former module, with the present one and the classes that a pickle may ask it for.
_CLASSES = {
    "data.classes": ("datasets.classes", "Class"),
    "data.dataset": ("datasets.dataset", "Dataset"),
    "data.rows": ("predictions.rows", "Row"),
    "data.views": ("images.views", "Preprocessing Views"),
    "errors": ("common.errors", "ShotfitError ShotfitWarning UnreadableImageError"),
    "metrics": ("predictions.evaluation", "Answer ClassScore Confusion Evaluation"),
}


def register_former_modules() -> None:
    """Users call `pickle.load` themselves, and it looks for a class only in `sys.modules`."""
    for former in _CLASSES:
        sys.modules[f"shotfit.{former}"] = module = ModuleType(f"shotfit.{former}")
        vars(module)["__getattr__"] = partial(_pickled_class, former)


def _pickled_class(former: str, name: str) -> object:
    home, names = _CLASSES[former]
    if name not in names.split():
        raise AttributeError(f"module 'shotfit.{former}' has no attribute '{name}'")
    return getattr(import_module(f"shotfit.{home}"), name)
