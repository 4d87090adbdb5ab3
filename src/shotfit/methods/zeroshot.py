"""Zero-shot classification (Radford et al., 2021)."""

from dataclasses import dataclass

from shotfit.training.contract import Method, Model, Traits


@dataclass(frozen=True, kw_only=True)
class ZeroShot(Method):
    """Learns nothing: compares each image with the class texts, in one template or several."""

    name = "zeroshot"

    @property
    def traits(self) -> Traits:
        return Traits(learns=False)

    def model_class(self) -> "type[Model[ZeroShot]]":
        return Model
