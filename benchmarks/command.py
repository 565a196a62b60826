"""The command from end to end, beside the Python call: start-up, files and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import checkpoints_tools
import su_jax
from benchmarks.timing import peak_gigabytes, random_images, seconds
from su_jax.networks.zoo import from_checkpoint, random_checkpoint
from su_jax.pixels import to_bytes
from su_jax.reports.formats import Cell, Table


def measure(network: str, side: int, count: int, passes: int) -> Table:
    steps = -(-passes // su_jax.METHODS["dtmi-su"].passes)
    floats, targets = random_images(count, side, side)
    images, checkpoint = to_bytes(floats), random_checkpoint(network)
    rows: list[list[Cell]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        checkpoints_tools.save(checkpoint, folder / "random.safetensors")
        (folder / "images").mkdir()
        for number, image in enumerate(images):
            Image.fromarray(image).save(folder / "images" / f"{number}.png")
        for label, limit, length in (
            ("Command, cold cache", 1, 1),
            ("Command, warm cache", 1, 1),
            ("Command", count, steps),
        ):
            options = f"--size {side} --limit {limit} --steps {length} --out run{len(rows)}"
            rows.append([label, limit, length, *_attack(folder, options)])

    model = from_checkpoint(checkpoint)
    su_jax.attack(model, images, targets, steps=1)
    warm = seconds(lambda: su_jax.attack(model, images, targets, steps=steps))
    rows.append(["su_jax.attack, once compiled", count, steps, warm, None])
    note = "The command also decodes, scores on the surrogate, and writes two PNGs for each image."
    header = ("Job", "Images", "Steps", "Seconds", "Peak host memory (GB)")
    return Table(f"DTMI-SU from {network}, end to end", header, [*rows], [note])


def _attack(folder: Path, options: str) -> tuple[float, float]:
    """Return the wall time and the peak resident memory of one command."""
    fixed = "-m su_jax attack images --surrogate random.safetensors --victims= --target 0"
    environment = {
        **{key: value for key, value in os.environ.items() if key != "JAX_COMPILATION_CACHE_DIR"},
        "SU_JAX_CACHE": str(folder / "cache"),
        "PYTHONPATH": str(Path(su_jax.__file__).parents[1]),
    }
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *fixed.split(), *options.split()],
        cwd=folder,
        env=environment,
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"su-jax attack {options} failed.")
    return time.perf_counter() - start, peak_gigabytes(usage.ru_maxrss)
