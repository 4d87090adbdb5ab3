"""Choosing the device and the precision."""

import torch

from shotfit.errors import ShotfitError, unknown

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}


def pick_device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        device = torch.device(str(name))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ShotfitError(
            f"Device '{name}' is not available here. Leave --device out, or give cpu, cuda or mps."
        ) from error
    return device


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        return torch.bfloat16 if has_bf16(device) else torch.float32
    if precision not in _PRECISIONS:
        raise unknown("precision", precision, ["auto", *_PRECISIONS])
    return _PRECISIONS[precision]


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs in hardware. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
