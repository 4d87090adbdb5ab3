"""Running a method on a task, repeatably."""

from collections.abc import Sequence
from typing import Any

import torch

from shotfit.training.contract import Method, Model
from shotfit.training.loop import diverged
from shotfit.training.task import Task


def learn(method: Method, task: Task, seed: int, all_names: Sequence[str] = ()) -> Model[Any]:
    """The fitted model. `all_names` are class texts that it will be asked to read later."""
    device = task.backbone.device
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type), torch.enable_grad():
        settled = method.filled(method.defaults(task))
        if all_names:
            settled.build(task.backbone, all_names, task.templates).check_texts()
        torch.manual_seed(seed)
        model = settled.build(task.backbone, task.names, task.templates)
        model.fit(task)
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise diverged(method)
    return model.eval().requires_grad_(False)
