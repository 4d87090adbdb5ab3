"""What a class may be called."""

import math
import re

import numpy as np
import regex

from shotfit.common.errors import ShotfitError

Label = str | int | float

NONE_OF_THESE = "none of these"

# The first group holds invisible characters that change how their neighbours are drawn. The
# joiners' cases are those of RFC 5892, appendix A, widened to joiners before a virama and in emoji.
_INVISIBLE = regex.compile(
    r"""(
        (?<=\p{ccc=Virama}) [\u200c\u200d] | [\u200c\u200d] (?=\p{ccc=Virama})
      | (?<=[\p{jt=D}\p{jt=L}]\p{jt=T}*) \u200c (?=\p{jt=T}*[\p{jt=D}\p{jt=R}])
      | (?<=[\p{jt=D}\p{jt=L}]\p{jt=T}*) \u200d | \u200d (?=[\p{jt=D}\p{jt=R}])
      | (?<=\p{Extended_Pictographic}[\ufe0f\p{Emoji_Modifier}]?) \u200d
        (?=\p{Extended_Pictographic})
      | (?<=\p{Extended_Pictographic}|\p{Han}) \p{Variation_Selector} | \ufe0f (?=\u20e3)
      | (?<=\p{Mongolian}) [\u180b-\u180f]
      | (?<=\U0001f3f4) [\U000e0020-\U000e007f]+
    ) | \x1b\[[\d;]*m  # a terminal's colours
      | \p{Default_Ignorable_Code_Point} | (?![\s\x1c-\x1f]) \p{Cc}""",
    regex.VERBOSE,
)


def as_label(value: object) -> Label:
    if type(value) is str:  # nearly always
        return value
    label = value.item() if isinstance(value, np.generic) else value
    if isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise ShotfitError(f"{label!r} cannot be a label. Give a string or a number.")


def as_seen(text: str) -> str:
    """The text without the characters that leave no mark, such as a zero-width space."""
    return text if text.isascii() and text.isprintable() else _INVISIBLE.sub(r"\1", text)


def is_none_of_these(label: object) -> bool:
    """Whether the label says that a picture belongs to no class, however it is spaced or cased."""
    return re.sub(r"[\s_-]+", " ", as_seen(str(label))).strip().casefold() == NONE_OF_THESE
