"""DynaPrompt: online prompt tuning that does not collapse, from a buffer of prompts.

Xiao et al., DynaPrompt: Dynamic Test-Time Prompt Tuning, ICLR 2025.
https://arxiv.org/abs/2501.16404

The buffer starts empty and holds up to M prompts. The initial prompt v_0 never changes. With p(v)
the mean probability over an image's views, and p_0(v) that of the plain view:

    D_ent(v)        = entropy(p(v))
    D_pro(v)        = p_0(v)[c] - p(v)[c],   for c = argmax p_0(v)
    selection       S = the buffered v with D_ent(v) <= D_ent(v_0) and D_pro(v) >= D_pro(v_0)
    appending       if S is empty, it is one fresh copy of v_0
    optimisation    one step on S alone, as in tuning.py
    prediction      = mean over S of p_0(v)
    buffer update   S goes to the top, and beyond M the least recently used is dropped

This follows the paper, plus TPT's confidence selection, which `keep=1` turns off. The authors'
code departs from the paper in how it scores, selects and averages prompts. `version="code"` runs
that instead, from dynaprompt_code.py.

    Paper       Option             Default
    M           buffer             10
    D_ent       entropy_test       True
    D_pro       probability_test   True
    appending   append             True
    rate        lr                 0.003; the paper has 0.005 for ImageNet and its variants
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from shotfit.adapt.contract import Scope
from shotfit.adapt.dynaprompt_code import SlotsAdapter
from shotfit.adapt.tuning import Tuner, Tuning, log_mean
from shotfit.common.errors import ShotfitError
from shotfit.common.options import option
from shotfit.training.metrics import entropy

_ONLY_IN = {"paper": ("buffer", "entropy_test", "probability_test"), "code": ("slots",)}


@dataclass(frozen=True, kw_only=True)
class DynaPrompt(Tuning):
    """Keeps a buffer of tuned prompts, and for each image tunes those that suit it."""

    name = "dynaprompt"

    lr: float = option("AdamW's learning rate", 0.003)
    buffer: int = option("most prompts kept", 10)
    entropy_test: bool = option("select only prompts at least as sure as the initial one", True)
    probability_test: bool = option("select only prompts at least as sensitive to views", True)
    append: bool = option("false tunes the stalest prompt of a full buffer, not a fresh one", True)
    version: Literal["paper", "code"] = option(
        "follow the paper, or the authors' released code", "paper"
    )
    slots: int = option("prompts of the code's version, the initial one included", 12, least=2)

    def __post_init__(self) -> None:
        super().__post_init__()
        other = "code" if self.version == "paper" else "paper"
        for key in _ONLY_IN[other]:
            if getattr(self, key) != getattr(DynaPrompt, key):
                raise ShotfitError(
                    f"The {self.name} option '{key}' belongs to version={other}. With "
                    f"version={self.version}, set {' or '.join(_ONLY_IN[self.version])} instead."
                )

    @property
    def scope(self) -> Scope:
        return "online"

    def adapter_class(self) -> "type[Tuner[DynaPrompt]]":
        return SlotsAdapter if self.version == "code" else DynaPromptAdapter


class DynaPromptAdapter(Tuner[DynaPrompt]):
    """The state holds the buffer, most recently used first, with each prompt's class features."""

    def probabilities(self, features: Tensor, targets: list[int] | None) -> Tensor:
        (views,), options = features, self.options
        initial = self._initial(views)
        offsets, classes = initial.contexts[:0], initial.classes[:0]
        if len(self.state.get("offsets", ())):
            offsets = self.state["offsets"]
            known = self.state["classes"] if self._can_keep_classes else None
            classes = initial.at(initial.contexts + offsets, known).classes
        contexts = initial.contexts + offsets

        every = initial.at(
            torch.cat([initial.contexts, contexts]), torch.cat([initial.classes, classes])
        )
        selected = self.select(every.log_probabilities(views))
        if not (options.append or selected.any()) and 0 < options.buffer == len(offsets):
            selected[-1] = True
        chosen = initial.at(contexts[selected]) if selected.any() else initial  # appending
        tuned = self._tuned(chosen, views)  # optimisation
        buffer = {"offsets": torch.cat([tuned.contexts - initial.contexts, offsets[~selected]])}
        if self._can_keep_classes:
            buffer["classes"] = torch.cat([tuned.classes, classes[~selected]])
        self.state = {key: rows[: options.buffer] for key, rows in buffer.items()}  # buffer update
        return self._prediction(tuned, views)

    def select(self, log_probabilities: Tensor) -> Tensor:
        """Selection: which prompts after the first, v_0, do at least as well as it."""
        marginal = log_mean(log_probabilities, 1)
        entropies = entropy(marginal)  # D_ent
        plain, predicted = log_probabilities[:, 0].max(1)
        differences = plain.exp() - marginal.gather(1, predicted[:, None])[:, 0].exp()  # D_pro
        by_entropy = (entropies[1:] <= entropies[0]) | (not self.options.entropy_test)
        by_probability = (differences[1:] >= differences[0]) | (not self.options.probability_test)
        return by_entropy & by_probability
