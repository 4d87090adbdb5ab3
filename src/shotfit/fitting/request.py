"""What a fit is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shotfit.backbones.hardware import INT8_PRECISIONS
from shotfit.common.errors import ShotfitError, flag, listed
from shotfit.datasets.classes import Class, describe
from shotfit.datasets.dataset import Dataset
from shotfit.images.decoding import ImageSource
from shotfit.methods import Auto
from shotfit.methods.registry import methods_that
from shotfit.scoring.predictor import as_keywords, in_order, refuse_new_classes
from shotfit.training.contract import Method
from shotfit.training.task import Recipe


@dataclass(frozen=True)
class Request:
    """Everything that decides a fit but the backbone. It is checked as it is made."""

    method: Method
    data: Dataset
    described: Sequence[Class]
    templates: tuple[str, ...]
    recipe: Recipe
    seed: int
    val: Dataset | None = None
    unlabelled: Sequence[ImageSource] = ()

    def __post_init__(self) -> None:
        if self.method.traits.multi_label and not self.classes:
            raise ShotfitError(
                f"No image has a keyword. Give some, or list them with {flag('classes')}."
            )
        if self.val and self.val.keywords is not None and not self.method.traits.multi_label:
            raise ShotfitError("The validation images have keywords. Give each one class.")
        if self.val:
            self.val.relabelled(self.classes)
        if self.unlabelled and not self.method.traits.unlabelled:
            raise ShotfitError(
                f"{self.method.name} cannot use unlabelled images. Leave {flag('unlabelled')} "
                f"out, or use: {methods_that(lambda traits: traits.unlabelled)}."
            )
        if not self.method.traits.multi_label:
            self.fitted_classes(self.data)

    @property
    def classes(self) -> tuple[Class, ...]:
        classes = in_order(describe(self.data.classes, self.described))
        return as_keywords(classes) if self.method.traits.multi_label else classes

    @property
    def suits_int8(self) -> bool:
        """A changed image tower needs floating point, and is best compared with its like."""
        return self.recipe != "paper" and not self.method.stand_in.traits.image_tower

    def fitted_classes(self, data: Dataset) -> tuple[Class, ...]:
        """The classes to learn. Those without images are added afterwards."""
        classes = fitted = self.classes
        if self.method.traits.learns:
            present = {data.classes[target].label for target in data.targets}
            fitted = tuple(known for known in classes if known.label in present)
        if len(fitted) < 2:
            found = f"only one class, {listed([fitted[0].label])}" if fitted else "no images"
            raise ShotfitError(
                f"{self.method.name} has {found} to learn from. Give images of at least two "
                f"classes, each class in its own folder, or use zeroshot with {flag('classes')}."
            )
        refuse_new_classes(self.method, [known for known in classes if known not in fitted])
        return fitted


def for_keywords(method: Method) -> Method:
    """The method that learns keywords with these options."""
    if not isinstance(method, Auto):
        raise ShotfitError(
            f"{method.name} gives each image one class, so it cannot learn keywords. Use auto, the "
            f"default. For the keywords' names alone, give {flag('classes')} and no labels."
        )
    return replace(method, multi_label=True)


def check_precision(recipe: str, precision: str) -> None:
    if recipe == "paper" and precision in INT8_PRECISIONS:
        raise ShotfitError(
            f"The papers did not compute in int8, so {flag('recipe', 'paper')} does not. Leave "
            f"out that or {flag('precision', precision)}."
        )
