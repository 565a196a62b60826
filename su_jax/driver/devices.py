"""What the hardware is good at, and how batches are laid out over it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from su_jax.driver.checks import require_count
from su_jax.errors import InputError
from su_jax.models.base import Classifier

T = TypeVar("T")

PRECISIONS = ("auto", "float32", "bfloat16")
# An upper bound on a float32 pass's activations, set by VGG16.
_BYTES_PER_PIXEL = 4500
_MOST_PASSES = 128


def local_devices() -> list[Any]:
    """This process's devices, or the one that `jax.default_device` names."""
    chosen = jax.default_device.value
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)
    return [chosen]


def resolve_precision(precision: str, surrogates: Sequence[Classifier]) -> str:
    if precision not in PRECISIONS:
        raise InputError(f"Unknown precision {precision!r}. Choose from {', '.join(PRECISIONS)}.")
    if precision != "auto":
        return precision
    # Only the ported networks are known to lose nothing in bfloat16.
    is_safe = all(surrogate.is_ported for surrogate in surrogates)
    return "bfloat16" if is_safe and has_native_bfloat16(local_devices()[0]) else "float32"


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


class Layout:
    """Splits batches of a fixed size over the local devices, so that one program serves them all.

    Args:
        count: How many images there are in all.
        batch_size: Images for each device, or None to suit the device.
        shape: One image's shape.
        passes: How many passes of each image are in memory at once.
    """

    def __init__(
        self, count: int, batch_size: int | None, shape: tuple[int, ...], passes: int = 1
    ) -> None:
        devices = local_devices()[: max(count, 1)]
        if batch_size is None:
            batch_size = _suitable_batch_size(devices[0], shape, passes)
        require_count("The batch size", batch_size, minimum=1)
        self.per_device = min(batch_size, -(-max(count, 1) // len(devices)))
        self.size = self.per_device * len(devices)
        self._mesh = Mesh(np.array(devices), ("images",))

    def replicate(self, tree: T) -> T:
        return self._put(tree, PartitionSpec())

    def split(self, batch: T) -> T:
        """Place a batch, repeating its last image where it is short."""

        def filled(rows: np.ndarray) -> np.ndarray:
            return rows[np.minimum(np.arange(self.size), len(rows) - 1)]

        return self.shard(jax.tree.map(filled, batch))

    def shard(self, tree: T) -> T:
        return self._put(tree, PartitionSpec("images"))

    def _put(self, tree: T, partition: PartitionSpec) -> T:
        placed: T = jax.device_put(tree, NamedSharding(self._mesh, partition))
        return placed


def _suitable_batch_size(device: Any, shape: tuple[int, ...], passes: int) -> int:
    if device.platform == "cpu":
        return 1  # a second image only pushes the activations out of the cache
    memory = (device.memory_stats() or {}).get("bytes_limit", 8 << 30)
    fitting = memory * 3 // 4 // (_BYTES_PER_PIXEL * shape[0] * shape[1])
    return int(max(1, min(fitting, _MOST_PASSES) // passes))
