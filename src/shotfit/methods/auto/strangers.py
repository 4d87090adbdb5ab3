"""Whether a picture is of the kind that was taught, or failing that, fits a class's name.

Three signs mark a stranger: it lies far from every class; some everyday subject describes it better
than it describes any training picture; and the subjects beat the classes' names on it by more than
on any class. Close relatives of the classes show none. Only examples of "none of these" stop those.
"""

from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from shotfit.backbones import Backbone
from shotfit.datasets.templates import DEFAULT
from shotfit.training.contract import unit

_SUBJECTS = (
    *("person", "face", "crowd", "hand", "dog", "cat", "horse", "farm animal", "wild animal"),
    *("bird", "fish", "insect", "flower", "tree", "leaf", "fruit", "meal", "drink", "car"),
    *("aircraft", "boat", "house", "city street", "room", "furniture", "tool", "machine"),
    *("computer", "toy", "musical instrument", "bottle", "piece of clothing", "statue", "logo"),
    *("map", "chart", "page of text", "handwritten number", "screenshot", "landscape", "sea"),
    *("sky", "town from the air", "field from a satellite", "fabric pattern", "rough surface"),
    *("metal part", "microscope slide"),
)
_ENCODED: WeakKeyDictionary[Backbone, Tensor] = WeakKeyDictionary()
_CHUNK = 4096

# A class's radius is the usual cosine distance of a new member from its mean. Before any member
# can be held out, it is guessed as a share of the distance to the next class.
_RADIUS_OF_GAP = 0.65
_LEAST_RADIUS_OF_GAP = 0.2  # however tight the classes, what lies between them is no stranger
_GUESS_COUNTS_FOR = 2  # pictures
# Strangeness is log(distance / radius), plus this much for each logit of a subject's excess.
_PER_LOGIT, _LEAST_EXCESS = 0.15, -2.0
_STRANGE = (0.9, 1.2)  # trust in the fit fades between these
_NAMED = (-1.0, -0.2)  # trust in a name grows between these leads over every subject, in logits
# What `strictness` adds: the strangeness of every picture, that of each logit by which the names'
# lead falls short, the most logits that count, and the further lead that a name needs.
_STRICTER, _PER_SHORTFALL, _MOST_SHORTFALL, _FURTHER_LEAD = 0.1, 0.15, 8.0, 0.7


class Familiarity(nn.Module):
    means: Tensor  # the unit mean of each class's pooled features
    radii: Tensor
    subjects: Tensor  # their text features
    ceilings: Tensor  # each subject's best cosine to a training view
    strictness: Tensor  # 1, or 0 in a model of format 2

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale
        self.means, self.radii, self.ceilings = (nn.Buffer(torch.empty(0)) for _ in range(3))
        self.subjects = nn.Buffer(torch.empty(0, dtype=torch.float16))
        self.strictness = nn.Buffer(torch.ones(()))

    def fit(self, pooled: Tensor, targets: Tensor, groups: Tensor, subjects: Tensor) -> None:
        """`pooled` holds the unit (pictures, views, width) features of classes numbered from 0."""
        self.subjects = subjects.half()
        self.ceilings = (pooled @ self.subjects.float().T).amax((0, 1))
        pictures = pooled.mean(1)
        sums = _sums(pictures, targets)
        self.means = unit(sums)
        gaps = (1 - self.means @ self.means.T).fill_diagonal_(1).amin(1).clamp(min=1e-6)

        _, copies = (groups * len(sums) + targets).unique(return_inverse=True)
        is_held = copies.bincount()[copies] < targets.bincount()[targets]
        own = _sums(pictures, copies)
        to_others = [
            (pooled[some, 0] * unit(sums[targets[some]] - own[copies[some]])).sum(1)
            for some in torch.arange(len(pooled)).split(_CHUNK)
        ]
        logs = (1 - torch.cat(to_others)).clamp(min=1e-6).log()[is_held]
        # Each class leans on all the classes, and those on the guess.
        guess = (_RADIUS_OF_GAP * gaps).log().mean()
        common = (logs.sum() + _GUESS_COUNTS_FOR * guess) / (len(logs) + _GUESS_COUNTS_FOR)
        counts = targets[is_held].bincount(minlength=len(sums))
        excess = torch.zeros(len(sums)).index_add(0, targets[is_held], logs - common)
        radii = (common + excess / (counts + 2 * _GUESS_COUNTS_FOR)).exp()
        self.radii = radii.clamp(min=_LEAST_RADIUS_OF_GAP * float(gaps.median()) * (len(sums) > 1))

    def forward(self, pooled: Tensor, texts: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From 0 to 1: how far each image is familiar, and how far a class text fits it."""
        subjects = self.subjects.float().T
        cosines = pooled @ subjects
        distance = (distances(pooled, self.means) / self.radii).amin(1)
        excess = self.scale * (cosines - self.ceilings).amax(1)
        strangeness = distance.log() + _PER_LOGIT * excess.clamp(min=_LEAST_EXCESS)
        strangeness = strangeness + self.strictness * _STRICTER
        if texts is None:
            return 1 - _ramp(strangeness, *_STRANGE), torch.zeros_like(strangeness)
        lead = self._lead(pooled, texts, cosines)
        usual = self._lead(self.means, texts, self.means @ subjects).amin(0).clamp(max=0)
        shortfall = (usual - lead).clamp(0.0, _MOST_SHORTFALL)
        strangeness = strangeness + self.strictness * _PER_SHORTFALL * shortfall
        named = _ramp(lead - self.strictness * _FURTHER_LEAD, *_NAMED)
        return 1 - _ramp(strangeness, *_STRANGE), named

    def _lead(self, pooled: Tensor, texts: Tensor, to_subjects: Tensor) -> Tensor:
        """Of the best class text over the best subject, in logits."""
        return self.scale * ((pooled @ texts.mT).amax(-1) - to_subjects.amax(1))


def subject_features(backbone: Backbone) -> Tensor:
    """The unit text features of the everyday subjects, encoded once for each backbone."""
    if backbone not in _ENCODED:
        with torch.no_grad():
            texts = backbone.pack_template(DEFAULT, _SUBJECTS)
            _ENCODED[backbone] = unit(backbone.encode_texts(texts)).cpu()
    return _ENCODED[backbone]


def distances(pooled: Tensor, means: Tensor) -> Tensor:
    return (1 - pooled @ means.T).clamp(min=1e-6)


def _sums(rows: Tensor, numbers: Tensor) -> Tensor:
    return rows.new_zeros(int(numbers.max()) + 1, rows.shape[1]).index_add_(0, numbers, rows)


def _ramp(x: Tensor, low: float, high: float) -> Tensor:
    return ((x - low) / (high - low)).clamp(0, 1)
