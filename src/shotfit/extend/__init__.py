"""What a method or an adaptation of your own builds on. docs/extending.md shows how."""

from shotfit.adapt.contract import Adaptation, Adapter
from shotfit.adapt.tuning import Tuner, Tuning
from shotfit.backbones import Inserted, PackedTexts, States
from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.extend.checks import check_contract
from shotfit.images.views import Views
from shotfit.methods.prompted import Prompted, PromptedModel
from shotfit.methods.upper import Upper, UpperModel
from shotfit.training.contract import Batch, Method, Model, Traits, unit
from shotfit.training.loop import Trained, train
from shotfit.training.task import Task

__all__ = [
    "Adaptation",
    "Adapter",
    "Batch",
    "Inserted",
    "Method",
    "Model",
    "PackedTexts",
    "Prompted",
    "PromptedModel",
    "ShotfitError",
    "States",
    "Task",
    "Trained",
    "Traits",
    "Tuner",
    "Tuning",
    "Upper",
    "UpperModel",
    "Views",
    "check_contract",
    "option",
    "train",
    "unit",
]
