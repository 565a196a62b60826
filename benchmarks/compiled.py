"""Compile the loop for H100s that are not there, and count: python -m benchmarks.compiled.

Traffic is a floor on a step's time. It is not a timing. This needs the cuda extra, but no GPU.
"""

import argparse
from collections import Counter
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import topologies

import su_jax
from benchmarks.hlo import Kernel, step_kernels, total_traffic
from benchmarks.timing import publish
from su_jax.driver.batches import loop_arguments
from su_jax.driver.layout import Layout
from su_jax.driver.loop import loop
from su_jax.networks.zoo import NETWORKS
from su_jax.reports.formats import Cell, Table

# The H100 SXM5 with 80 GB, as XLA describes a device.
_DEVICE = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_core": 228 * 2**10,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
    "l2_cache_size": 50 * 2**20,
    "memory_bandwidth": 3_352_320_000_000,
    "device_memory_size": 84_929_347_584,
    "cuda_compute_capability": "{ major: 9 }",
}
_TARGET = (
    f"gpu_device_info {{ {' '.join(f'{key}: {value}' for key, value in _DEVICE.items())} }} "
    'platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3" '
    "dnn_version_info { major: 9 minor: 24 } runtime_version { major: 13 }"
)


class Compiled(NamedTuple):
    kernels: list[Kernel]  # of one step on one device
    passes: int  # likewise
    memory: int  # at its peak, on one device
    text: str

    @property
    def megabytes(self) -> float:
        return total_traffic(self.kernels) / self.passes / 1e6

    def largest_movers(self, count: int) -> list[tuple[str, float]]:
        moved: Counter[str] = Counter()
        for kernel in self.kernels:
            moved[kernel.kind] += round(kernel.calls * kernel.traffic)
        return [(kind, size / self.passes / 1e6) for kind, size in moved.most_common(count)]


def compile_for_h100(
    models: Sequence[su_jax.Classifier],
    method: su_jax.Method,
    *,
    images: int = 64,
    side: int = 299,
    devices: int = 1,
) -> Compiled:
    """Compile what `attack` would run, in bfloat16, with so many `images` on each device."""
    described = {"target_config": _TARGET, "topology": f"1x1x{devices}"}
    absent = topologies.get_topology_desc(platform="cuda", **described).devices
    pool = jax.ShapeDtypeStruct((8, side, side, 3), np.float32)
    options: Any = {"precision": "bfloat16", "platform": "gpu"}
    setup = jax.eval_shape(
        lambda models, pool: su_jax.init(models, pool, 0, method, **options).setup, models, pool
    )
    layout = Layout(images * devices, images, pool.shape[1:], devices=absent)
    arguments = loop_arguments(setup, layout, pool.shape[1:])
    program = layout.lower(loop, arguments).compile()
    text, held = program.as_text(), program.memory_analysis()
    share = method.warp.share_of_steps if method.warp else None
    memory = held.temp_size_in_bytes + held.argument_size_in_bytes + held.output_size_in_bytes
    kernels = step_kernels(text, 1 if share is None else share)
    return Compiled(kernels, images * method.passes * len(models), memory, text)


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.compiled", description=__doc__)
    add = parser.add_argument
    add("--networks", nargs="+", default=["resnet50"], help="commas make an ensemble")
    add("--methods", nargs="+", default=["dtmi-su"], choices=su_jax.METHODS, metavar="METHOD")
    add("--devices", nargs="+", type=int, default=[1, 8])
    add("--images", type=int, default=64, help="on each device")
    add("--size", type=int, default=299)
    add("--out", type=Path, help="a folder for the table, and for each program's text")
    options = parser.parse_args(given)
    rows: list[Sequence[Cell]] = []
    for names, method, devices in product(options.networks, options.methods, options.devices):
        # A ported network is born with shapes for weights, which is all that compiling needs.
        models = [
            NETWORKS[n]() if n in NETWORKS else su_jax.load_model(n) for n in names.split(",")
        ]
        found = compile_for_h100(
            models,
            su_jax.METHODS[method],
            images=options.images,
            side=options.size,
            devices=devices,
        )
        kernels = round(sum(kernel.calls for kernel in found.kernels))
        collectives = sum(kernel.is_collective for kernel in found.kernels)
        movers = "; ".join(f"{kind} {size:.0f}" for kind, size in found.largest_movers(6))
        counts = (round(found.megabytes), kernels, found.memory / 1e9, collectives)
        rows.append((names, method, devices, *counts, movers))
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
            (options.out / f"program-{len(rows)}.hlo").write_text(found.text)
    counted = ("MB a pass", "Kernels a step", "Peak GB", "Collectives", "Largest movers, MB")
    header = ("Network", "Method", "H100s", *counted)
    publish(
        Table(f"Compiled by jax {jax.__version__}, not run", header, rows), options.out, "compiled"
    )


if __name__ == "__main__":
    main()
