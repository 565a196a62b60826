"""How batches are laid out over the local devices, and over a CPU's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from su_jax import hardware
from su_jax.validation import require_count

_PIXELS_AT_ONCE, _MOST_PASSES = 128 * 299**2, 512  # enough to fill an accelerator
_MOST_LANES, _MOST_CPU_PASSES = 8, 16  # a pass holds hundreds of megabytes
_SHARED, _BY_IMAGE = PartitionSpec(), PartitionSpec("images")


class Layout:
    """Cuts equal batches into lanes of one fixed size, so that one program serves them all.

    On accelerators a batch is one lane, spread over the devices. On a CPU each image has a lane of
    its own, because XLA keeps the cores busier with several small calls than with one large one.

    Args:
        count: How many images there are in all.
        batch_size: The most images for each device, or None to suit the device.
        shape: One image's shape.
        passes: How many passes of each image are in memory at once.
        devices: By default, this process's.
    """

    def __init__(
        self,
        count: int,
        batch_size: int | None,
        shape: tuple[int, ...],
        passes: int = 1,
        devices: Sequence[Any] = (),
    ) -> None:
        self._count, self._may_shrink = max(count, 1), batch_size is None
        self.devices = list(devices or hardware.local_devices())[: self._count]
        if batch_size is None:
            batch_size = _suitable_batch_size(self.devices, shape, passes)
        require_count("The batch size", batch_size, minimum=1)
        self._cut(batch_size)
        self._mesh = Mesh(np.array(self.devices), ("images",))
        self._compiled: dict[Any, Any] = {}

    def shrink_to_fit(self, program: Any, arguments: Callable[[], tuple[Any, ...]]) -> None:
        """Lower a default batch size until `program` fits beside what is on the device.

        `arguments` gives the shapes and places for the size that the layout has at the time.
        """
        room = hardware.free_memory(self.devices[0]) if self._may_shrink else None
        while room and self.per_device > 1:
            if (needed := _memory_needed(self.lower(program, arguments()).compile())) <= room:
                return
            self._cut(max(1, self.per_device * room // needed))

    def replicate[T](self, tree: T) -> T:
        return self._put(tree, _SHARED)

    def shard[T](self, tree: T) -> T:
        return self._put(tree, _BY_IMAGE)

    def split[T](self, batch: T) -> list[T]:
        """Place each lane of a batch, repeating the last image where a lane is short."""
        count = len(jax.tree.leaves(batch)[0])

        def lane(first: int) -> T:
            rows = np.minimum(first + np.arange(self.lane_size), count - 1)
            return self.shard(jax.tree.map(lambda field: field[rows], batch))

        return [lane(first) for first in range(0, count, self.lane_size)]

    def lower(self, program: Any, arguments: tuple[Any, ...]) -> Any:
        """Have each device run a jitted `program` on its own images, and talk to no other."""
        if len(self.devices) > 1:
            specs, tree = jax.tree.flatten(jax.tree.map(_partition, arguments))
            program = _on_each_device(program, self._mesh, tree, tuple(specs))
        return program.lower(*arguments)

    def run(self, program: Any, lanes: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call `program` with each lane's arguments. Each output has a row for each image."""
        if program not in self._compiled:  # here, because threads do not inherit JAX's options
            self._compiled[program] = self.lower(program, lanes[0]).compile()
        compiled = self._compiled[program]
        if len(lanes) == 1:
            return [compiled(*lanes[0])]
        with ThreadPoolExecutor(hardware.usable_cores()) as pool:
            return list(pool.map(lambda lane: jax.block_until_ready(compiled(*lane)), lanes))

    def _cut(self, batch_size: int) -> None:
        batches = -(-self._count // (batch_size * len(self.devices)))
        self.per_device = -(-self._count // (batches * len(self.devices)))
        self.size = self.per_device * len(self.devices)
        self.lane_size = 1 if _is_lone_cpu(self.devices) else self.size

    def _put[T](self, tree: T, partition: PartitionSpec) -> T:
        sharding = NamedSharding(self._mesh, partition)

        def put(leaf: Any) -> Any:
            is_shape = isinstance(leaf, jax.ShapeDtypeStruct)
            return leaf.update(sharding=sharding) if is_shape else jax.device_put(leaf, sharding)

        placed: T = jax.tree.map(put, tree)
        return placed


def joined(lanes: Sequence[Any], count: int) -> np.ndarray:
    """The first `count` rows of the lanes' results, on the host."""
    return np.concatenate([np.asarray(lane) for lane in lanes])[:count]


def _memory_needed(compiled: Any) -> int:
    """The bytes on each device, beyond the weights that are there."""
    memory = compiled.memory_analysis()
    return int(memory.temp_size_in_bytes + 2 * memory.output_size_in_bytes)


def _partition(leaf: Any) -> PartitionSpec:
    return getattr(getattr(leaf, "sharding", None), "spec", _SHARED)


@lru_cache(maxsize=32)
def _on_each_device(program: Any, mesh: Mesh, tree: Any, specs: Any) -> Callable[..., Any]:
    inputs = jax.tree.unflatten(tree, specs)
    return jax.jit(
        jax.shard_map(program, mesh=mesh, in_specs=inputs, out_specs=_BY_IMAGE, check_vma=False)
    )


def _is_lone_cpu(devices: Sequence[Any]) -> bool:
    return len(devices) == 1 and devices[0].platform == "cpu"


def _suitable_batch_size(devices: Sequence[Any], shape: tuple[int, ...], passes: int) -> int:
    if devices[0].platform == "cpu":
        lanes = min(hardware.usable_cores(), _MOST_LANES, max(1, _MOST_CPU_PASSES // passes))
        return lanes if len(devices) == 1 else 1
    return max(1, min(_PIXELS_AT_ONCE // (shape[0] * shape[1]), _MOST_PASSES) // passes)
