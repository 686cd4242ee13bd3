"""What a run trains on."""

from functools import cache

import torch
from llvmlite import binding


def choose_accelerator(name: str) -> str:
    """Lightning's name for the accelerator. Its own `auto` would take Apple's MPS, which has no float64."""
    if name != "auto":
        return name
    return "cuda" if torch.cuda.is_available() else "cpu"


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16. Where torch only emulates that, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(binding.get_host_cpu_features().get("avx512bf16"))
