"""What the training loop tells whoever logs it or keeps its checkpoint."""

from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.optim import Optimizer

if TYPE_CHECKING:
    from shotfit.training.contract import Model


class Follower:
    """The default does nothing. A stage is one run of the loop."""

    def begin(self, model: "Model[Any]", optimizer: Optimizer, epochs: int, is_side: bool) -> int:
        """How many of the stage's epochs to skip, having put back all that they left."""
        return 0

    def step(self, loss: Tensor) -> None:
        """After each step."""

    def end_epoch(self, rate: float) -> None:
        """After each epoch, with the learning rate of its last step."""
