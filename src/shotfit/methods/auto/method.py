"""The options of the default method."""

from dataclasses import dataclass, replace

from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.methods.auto.model import AutoModel
from shotfit.methods.auto.tuned import TunedModel
from shotfit.methods.keywords import KeywordModel
from shotfit.training.contract import Method, Traits


@dataclass(frozen=True, kw_only=True)
class Auto(Method):
    """The default: weighs class texts against several layers' features, by leave-one-out."""

    name = "auto"

    views: int = option(
        "views of each training image; 1 beyond 10,000 images", 2, least=1, most=1024
    )
    middle_layers: bool = option("use the image tower's middle layers too", True)
    rounds: int = option("rounds of learning from its own labels for unlabelled images", 5)
    tune: bool = option("first adapt the image tower, which takes a few minutes", False)
    multi_label: bool = option("give each image any number of keywords, not one class", False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tune and self.multi_label:
            raise ShotfitError("A keyword model cannot tune the image tower. Leave tune out.")

    @property
    def traits(self) -> Traits:
        return Traits(
            image_tower=self.tune,
            closed_form=not self.tune,
            unlabelled=True,
            calibrated=True,
            multi_label=self.multi_label,
        )

    @property
    def stand_in(self) -> "Auto":
        """No training image is new to the tuned tower, so the frozen one gives the estimate."""
        return replace(self, tune=False)

    def model_class(self) -> type[AutoModel | KeywordModel]:
        if self.multi_label:
            return KeywordModel
        return TunedModel if self.tune else AutoModel
