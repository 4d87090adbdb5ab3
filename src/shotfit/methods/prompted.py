"""What the prompt-learning methods share: vectors in place of the words before a class name."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from shotfit.backbones import PackedTexts, slots
from shotfit.common.options import option
from shotfit.datasets.templates import around_class
from shotfit.training.contract import Model, unit
from shotfit.training.loop import Trained, train
from shotfit.training.task import Task

Position = Literal["end", "middle", "front"]  # of the class name in a context

PAPER_WORDS = "a photo of a"
_PAPER_LENGTH, _PAPER_STD = 16, 0.02  # of CoOp's random context

# The `fast` recipe of a text context. Its rate is the backbone's `prompt_scale` over the first:
# the steps that Adam needs, at the least, to move a vector by the deviation of a word.
TEXT_STEPS_A_DEVIATION, TEXT_STEPS = 6, 80
TEXT_BATCH = 512  # with cached image features, a step costs the same at any batch size


@dataclass(frozen=True, kw_only=True)
class Prompted(Trained):
    """The options of a method that learns a text context. Its model extends `PromptedModel`.

    In `defaults`, return `context_recipe` joined with `fast_text_recipe` or `paper_recipe`.
    """

    length: int = option(
        "context vectors; by default one for each token of init", least=1, most=256
    )
    init: str = option("words that the context starts from; empty for a random start")
    init_std: float = option("deviation of random prompt vectors")
    suffix: str = option("text after the class name")

    def context_recipe(
        self, task: Task, *, length: int | None = None, paper_words: str = PAPER_WORDS
    ) -> dict[str, Any]:
        """Values for `length`, `init`, `init_std` and `suffix`.

        The context starts from the words before the class in the template, or under the paper
        recipe from `paper_words`. It is `length` long, by default one vector for each of their
        tokens, and starts at random if they are too few.
        """
        is_fast = task.recipe == "fast"
        words, suffix = around_class(task.templates[0]) if is_fast else (paper_words, ".")
        if self.length is not None:
            length = self.length
        if self.init is not None:
            words = self.init
        elif length is not None and length > len(task.backbone.tokenize(words)):
            words = ""
        if length is None:
            length = len(task.backbone.tokenize(words)) or _PAPER_LENGTH
        return {
            "length": length,
            "init": words,
            "init_std": task.backbone.prompt_scale if is_fast else _PAPER_STD,
            "suffix": suffix,
        }

    def fast_text_recipe(self, task: Task, *, turns: int = 1) -> dict[str, Any]:
        """Values for the loop's options that suit a context trained on frozen image features.

        If several contexts take `turns` at training, there are that many times the steps.
        """
        lr = task.backbone.prompt_scale / TEXT_STEPS_A_DEVIATION
        return self.fast_recipe(task, lr=lr, batch_size=TEXT_BATCH, steps=turns * TEXT_STEPS)


AnyPrompted = TypeVar("AnyPrompted", bound=Prompted)


class PromptedModel(Model[AnyPrompted]):
    """A model that reads each class as [context, name, suffix]. By itself it is CoOp.

    The context is the parameter `vectors`, of shape (length, text width). Words of `init` beyond
    it stay in the text, frozen. Override `loss` to regularise it, or `context` to make it depend
    on the image.
    """

    def declare(self) -> None:
        """Create `vectors`, at random. Call this first when you override it."""
        self.vectors = nn.Parameter(self.random(self.method.length, self.backbone.text_shape.width))

    def random(self, *shape: int) -> Tensor:
        """Normal values of deviation `init_std`, to start a prompt from."""
        return torch.randn(shape) * self.method.init_std

    @torch.no_grad()
    def start_from_words(self) -> None:
        """Copy the embeddings of `init` into the context. Too few take its last places."""
        if words := self.backbone.tokenize(self.method.init)[: self.method.length]:
            self.vectors[..., -len(words) :, :] = self.backbone.embed(words)

    def check_texts(self) -> None:
        """Refuse a class name that is too long to follow the context."""
        _ = self.prompted_texts

    def fit(self, task: Task) -> None:
        """Start from the words of `init`, and run the training loop."""
        self.start_from_words()
        train(self, task, self.method)

    def own_context(self) -> Tensor:
        """The learned vectors, one row for each slot of `prompted_texts`."""
        return self.vectors.flatten(0, -2)

    def context(self, images: Tensor) -> Tensor:
        """The context for these image features: one for all, or a stack with one for each."""
        return self.own_context()

    def class_features(self, context: Tensor | None = None) -> Tensor:
        """Unit (classes, width) features under the learned context, or under the one given."""
        context = self.own_context() if context is None else context
        return unit(self.backbone.encode_texts(self.prompted_texts, context, deep=self.deep_text()))

    def deep_text(self) -> Tensor | None:
        """Prompts for the text tower's later blocks, as (blocks, length, text width), if any."""
        return None

    @cached_property
    def prompted_texts(self) -> PackedTexts:
        """The sentences of all classes, laid out for the text tower."""
        texts = [self.sentence(number, name) for number, name in enumerate(self.names)]
        return self.backbone.pack(texts, self.names)

    def sentence(self, number: int, name: str) -> list[int]:
        """The tokens of the class with this number and name. Negative ones are slots."""
        return self.placed(name, self.lead(number), "end")

    def placed(self, name: str, lead: list[int], position: Position) -> list[int]:
        """The tokens of a sentence with the class name at this position in a context's `lead`."""
        method, tokenize = self.method, self.backbone.tokenize
        if position == "end":
            return lead + tokenize(name + method.suffix, mid_sentence=True)
        cut = method.length // 2 if position == "middle" else 0
        named = tokenize(name, mid_sentence=cut > 0)
        return lead[:cut] + named + lead[cut:] + tokenize(method.suffix)

    def lead(self, number: int) -> list[int]:
        """The slots of this class's context, and the frozen words after them."""
        length = self.method.length
        first = number * length if self.vectors.ndim == 3 else 0
        return slots(length, first) + self.backbone.tokenize(self.method.init)[length:]
