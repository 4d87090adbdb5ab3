"""How features were computed. Two features can be compared only if this is the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from shotfit.backbones import Backbone, int8, merging
from shotfit.backbones.checkpoint import TowerShape
from shotfit.images.views import Preprocessing

_TAP_SIXTHS = (2, 3, 4, 5)  # how far up the image tower


@dataclass(frozen=True)
class Encoding:
    fingerprint: str
    shape: TowerShape | None
    preprocessing: Preprocessing
    dtype: torch.dtype
    is_int8: bool = False
    is_merged: bool = False

    @classmethod
    def of(cls, backbone: Backbone) -> Self:
        return cls(
            backbone.fingerprint,
            backbone.image_shape,
            backbone.preprocessing,
            backbone.dtype,
            backbone.is_int8,
            backbone.is_merged,
        )

    @property
    def usual_taps(self) -> tuple[int, ...]:
        """The middle blocks that the default method reads. A ResNet has none."""
        depth = self.shape.depth if self.shape else 0
        return tuple(sorted({depth * sixths // 6 for sixths in _TAP_SIXTHS} - {0}))

    @property
    def kind(self) -> str:
        """The same for features that may be in one fit. Projects store it.

        Beside int8's own rounding, it hardly matters whether the rest was in bf16 or fp32.
        """
        return (replace(self, dtype=torch.float32) if self.is_int8 else self).part()

    def part(self, view: str = "plain", tap: int | None = None) -> str:
        """Names the pooled feature, or one tap, of one view. Users' caches hold these names."""
        numbers = f"{self.dtype}+int8.{int8.SCHEME}" if self.is_int8 else f"{self.dtype}"
        numbers += f"+merged.{merging.SCHEME}" if self.is_merged else ""
        return f"{(self.fingerprint, self.shape, self.preprocessing, view)} {numbers} {tap}"

    def parts(self, view: str, taps: Sequence[int]) -> list[str]:
        """Each is cached apart, so that methods with different taps share them."""
        return [self.part(view, tap) for tap in (None, *taps)]
