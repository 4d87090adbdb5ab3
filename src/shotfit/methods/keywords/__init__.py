"""What `auto` fits when a picture may have any number of keywords. docs/keywords.md explains it."""

from shotfit.methods.keywords.answers import Answers
from shotfit.methods.keywords.model import KeywordModel

__all__ = ["Answers", "KeywordModel"]
