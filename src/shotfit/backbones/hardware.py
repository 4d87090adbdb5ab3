"""Choosing the device and the precision, and staying within the device's memory."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

import torch

from shotfit.common.errors import ShotfitError, flag, unknown, warn

Result = TypeVar("Result")

INT8_PRECISIONS = "int8", "int8-merged"

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
_MOST_HALVINGS = 8
_LOCKS = {"mps": threading.RLock()}  # Apple's GPU crashes if two threads call it at once.


class Budget:
    """Tokens x width x depth in one pass. Kept for the gradient, each takes 40 bytes."""

    def __init__(self, device: torch.device) -> None:
        self.size = 160_000_000 if device.type == "cuda" else 20_000_000
        self._least = self.size >> _MOST_HALVINGS

    def within(self, work: Callable[[], Result]) -> Result:
        """`work()`, begun again in smaller chunks whenever the device runs out of memory."""
        while True:
            try:
                return work()
            except RuntimeError as error:
                # Apple's MPS has no error class for it.
                if not (isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)):
                    raise
                if self.size <= self._least:
                    raise ShotfitError(
                        "The device ran out of memory even on the smallest chunks. Close other "
                        f"programs that use it, or give a smaller backbone or "
                        f"{flag('device', 'cpu')}."
                    ) from error
            self.size //= 2


def pick_device(name: str | None) -> torch.device:
    """The named device. Without a name, a GPU if there is one that works, or else the CPU."""
    if name not in (None, "auto"):
        if _fault(str(name)):
            raise ShotfitError(
                f"Device '{name}' is not available here. Leave {flag('device')} out, or give cpu, "
                "cuda or mps."
            )
        return torch.device(str(name))
    best = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    if best != "cpu" and (fault := _fault(best)):
        warn(
            f"The GPU cannot be used ({fault}), so the CPU is. Give {flag('device', 'cpu')} to "
            "skip this check."
        )
        best = "cpu"
    return torch.device(best)


def lock_of(device: torch.device) -> AbstractContextManager[object]:
    """What a thread holds while it uses the device. Most devices need none."""
    return _LOCKS.get(device.type) or nullcontext()


def _fault(name: str) -> str | None:
    """Why the device cannot compute. One that is too old, or full, passes for available."""
    try:
        with lock_of(torch.device(name)):
            ones = torch.ones(2, 2, device=name)
            (ones @ ones).sum().item()
    except (RuntimeError, AssertionError, ImportError) as error:
        return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return None


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The floating-point type, which with int8 is for whatever stays out of it."""
    if precision in ("auto", *INT8_PRECISIONS):
        return torch.bfloat16 if has_bf16(device) else torch.float32
    if precision not in _PRECISIONS:
        raise unknown("precision", precision, ["auto", *_PRECISIONS, *INT8_PRECISIONS])
    return _PRECISIONS[precision]


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    # A private name: should torch drop it, fp32 is slower but right.
    is_supported = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    # ATEN_CPU_CAPABILITY and ONEDNN_MAX_CPU_ISA can switch off what the processor has.
    is_allowed = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: False)
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return device.type == "cpu" and has_avx512 and is_supported() and is_allowed()


def has_amx() -> bool:
    """Whether the processor has Intel's matrix units."""
    return bool(torch.cpu.get_capabilities().get("amx_bf16"))
