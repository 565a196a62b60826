"""What the hardware is good at."""

import os
import warnings
from pathlib import Path
from typing import Any

import jax

PRECISIONS = ("auto", "float32", "bfloat16", "int8")
_NVIDIA_DRIVER = Path("/dev/nvidiactl")


def local_devices() -> list[Any]:
    """This process's devices, or the one that `jax.default_device` names."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def warn_of_unused_gpu() -> None:
    if _NVIDIA_DRIVER.exists() and jax.default_backend() == "cpu" and not _platforms_were_chosen():
        warnings.warn(
            "This machine has an NVIDIA GPU, but JAX fell back to the CPU, which is far slower. "
            'In the su_jax clone, run pip install ".[cuda]", or ".[cuda12]" for a driver before '
            "580 or a V100. To stay on the CPU, set JAX_PLATFORMS=cpu.",
            stacklevel=2,
        )


def _platforms_were_chosen() -> bool:
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return bool(jax.config.values["jax_platforms"]) or is_hidden


def free_memory(device: Any) -> int | None:
    """The bytes that one more program may safely take on an accelerator. None for a CPU."""
    stats = device.memory_stats() or {}
    if "bytes_limit" not in stats:
        return None
    return int(0.85 * (stats["bytes_limit"] - stats["bytes_in_use"]))


def has_native_bfloat16(device: Any) -> bool:
    if device.platform == "cpu":
        return "avx512_bf16" in cpu_features().split()
    capability = str(getattr(device, "compute_capability", "0"))
    is_ampere_or_later = capability[0].isdigit() and float(capability) >= 8
    return device.platform == "tpu" or is_ampere_or_later


def cpu_features() -> str:
    """The instruction sets that Linux lists for this processor. Empty on other systems."""
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def usable_cores() -> int:
    # A scheduler may grant a job only some of the machine's cores.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
