"""Turn a few labelled images into a classifier by adapting a frozen SigLIP or CLIP."""

from importlib import import_module
from typing import TYPE_CHECKING

from shotfit.common.defaults import VERSION
from shotfit.common.errors import ShotfitError, ShotfitWarning
from shotfit.common.pickles import register_former_modules

if TYPE_CHECKING:
    from shotfit.classifier import Classifier, load
    from shotfit.fitting.report import FitReport, KeywordReport
    from shotfit.predictions.evaluation import Evaluation
    from shotfit.predictions.keyword_evaluation import KeywordEvaluation
    from shotfit.predictions.rows import Row
    from shotfit.project import Project
    from shotfit.stream import Stream

__version__ = VERSION

__all__ = [
    "Classifier",
    "Evaluation",
    "FitReport",
    "KeywordEvaluation",
    "KeywordReport",
    "Project",
    "Row",
    "ShotfitError",
    "ShotfitWarning",
    "Stream",
    "load",
]

_HOMES = {
    "Classifier": "classifier",
    "Evaluation": "predictions.evaluation",
    "FitReport": "fitting.report",
    "KeywordEvaluation": "predictions.keyword_evaluation",
    "KeywordReport": "fitting.report",
    "Project": "project",
    "Row": "predictions.rows",
    "Stream": "stream",
    "load": "classifier",
}

register_former_modules()


def __getattr__(name: str) -> object:
    """Import torch only when it is needed, so that `shotfit --help` answers at once."""
    if name in _HOMES:
        return getattr(import_module(f"shotfit.{_HOMES[name]}"), name)
    if name in ("adapt", "callbacks", "extend", "methods"):
        return import_module(f"shotfit.{name}")
    raise AttributeError(f"module 'shotfit' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
