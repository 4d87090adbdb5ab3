"""What a fit says of itself."""

from dataclasses import dataclass, field

from shotfit.common.labels import Label
from shotfit.predictions.keyword_evaluation import KeywordEvaluation


@dataclass(frozen=True)
class Conflict:
    """Copies of one picture that carry different labels."""

    paths: tuple[str, ...]
    labels: tuple[Label, ...]


@dataclass(frozen=True)
class Suspect:
    """An image that looks mislabelled."""

    path: str
    label: Label
    looks_like: Label


@dataclass(frozen=True)
class FitReport:
    """How far to trust a fit, and what looks wrong in its training images.

    Accuracies are from 0 to 1. They are means over the classes, all on the same images, which the
    model that scored them had not learned.

    Attributes:
        images: How many images were trained on.
        estimated_accuracy: What to expect on images like those; None if nothing can say.
        interval: The range that holds the true accuracy about 95 times in 100.
        zero_shot_accuracy: What the class names alone reach.
        probe_accuracy: What a linear probe reaches.
        held_out: How many images the accuracies rest on.
        basis: Where the estimate comes from, or why there is none.
        unscored: The classes that the estimate leaves out, for want of an image to score.
        weakest: The three least accurate classes.
        lost_to_zero_shot: Whether the class names alone do clearly better.
        collapsed: Whether nearly every image gets one label, though few of them have it.
        conflicts: Copies of one picture with different labels.
        suspects: Images that look mislabelled.
        unreadable: The reason for each file that could not be read.
        caveat: Why these labels make a poor test, if they were guessed or specially chosen.
        independent: How many of `held_out` are separate evidence: copies of a picture, or the
            frames of a burst, count as one.
    """

    images: int
    estimated_accuracy: float | None = None
    interval: tuple[float, float] | None = None
    zero_shot_accuracy: float | None = None
    probe_accuracy: float | None = None
    held_out: int = 0
    basis: str = ""
    unscored: tuple[Label, ...] = ()
    weakest: dict[Label, float] = field(default_factory=dict)
    lost_to_zero_shot: bool = False
    collapsed: bool = False
    conflicts: tuple[Conflict, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    unreadable: dict[str, str] = field(default_factory=dict)
    caveat: str = ""
    independent: int = 0


@dataclass(frozen=True)
class KeywordReport:
    """How far to trust a fit of keywords.

    Attributes:
        images: How many images were trained on.
        estimate: What to expect on images like those, measured on ones that the model had not
            learned; None if nothing can say.
        interval: The range that holds the true `micro_f1` about 95 times in 100.
        names_alone: What the keywords' names alone reach on the same images.
        basis: Where the estimate comes from, or why there is none.
        unscored: The keywords that the estimate's means leave out, for want of an image.
        unreadable: The reason for each file that could not be read.
        caveat: Why these labels make a poor test, if they were guessed or specially chosen.
    """

    images: int
    estimate: KeywordEvaluation | None = None
    interval: tuple[float, float] | None = None
    names_alone: KeywordEvaluation | None = None
    basis: str = ""
    unscored: tuple[Label, ...] = ()
    unreadable: dict[str, str] = field(default_factory=dict)
    caveat: str = ""
