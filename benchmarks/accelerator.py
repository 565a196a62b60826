"""Check, time and profile a new device, offline: python -m benchmarks.accelerator."""

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np

import su_jax
from benchmarks import speed
from benchmarks.timing import Candidate, model_named, publish, random_images
from su_jax.driver.prepare import resolve_precision
from su_jax.reports.formats import Cell, Table

# Relative L2 errors. Rounding flips ReLUs, which moves a gradient far more than a logit.
TOLERANCES = {"float32": 0.05, "bfloat16": 0.5}
_PLATFORMS = {"Fusable layers": "gpu", "XLA's own layers": "tpu", "Matrix products": "cpu"}


def correctness(options: argparse.Namespace) -> None:
    """Compare the loop's first gradient with plain differentiation in float32 on the CPU."""
    model = model_named(options.network)
    images, targets = random_images(2, options.size, options.size)
    plain = jax.jit(jax.grad(lambda x, model: -model(x)[np.arange(2), targets].sum()))
    expected = np.asarray(plain(*jax.device_put((images, model), jax.devices("cpu")[0])))
    errors = {}
    for precision in TOLERANCES:
        state = su_jax.init(model, images, targets, "ifgsm", precision=precision)
        found = np.asarray(su_jax.advance(state, 1).iterates.gradient)
        errors[precision] = float(np.linalg.norm(found - expected) / np.linalg.norm(expected))
    rows: list[Sequence[Cell]] = [(p, errors[p], TOLERANCES[p]) for p in errors]
    header = ("Precision", "Relative error", "Tolerance")
    publish(Table("The first gradient", header, rows), options.out, "correctness")
    if not all(errors[precision] <= TOLERANCES[precision] for precision in errors):
        sys.exit("The gradient is wrong on this device.")


def baselines(options: argparse.Namespace, compile_too: bool = False) -> None:
    settings = (
        f"--random-weights --precisions {resolve_precision('auto')} "
        f"--networks {options.network} --size {options.size} --steps {options.steps} --batch-sizes"
    )
    sizes = options.batch_sizes[-1:] if compile_too else options.batch_sizes
    stem, switch = ("compiled", "--compile") if compile_too else ("uncompiled", "--no-compile")
    out = str(options.out / f"baselines_{stem}.json")
    speed.main([*settings.split(), *map(str, sizes), switch, "--out", out])


def compiled_baselines(options: argparse.Namespace) -> None:
    baselines(options, compile_too=True)


def profile(options: argparse.Namespace) -> None:
    candidate = _candidate(options, options.batch_sizes[-1], platform=None)
    with jax.profiler.trace(options.out / "profile", create_perfetto_trace=True):
        candidate.run(min(options.steps, 10))


def layers(options: argparse.Namespace) -> None:
    """Time each form of the layers at each batch size. The table is saved after every row."""
    table = Table("Candidate layers", ("Layers", "Batch", "ms a pass"), [])
    passes = su_jax.METHODS["dtmi-su"].passes * options.steps
    for count in reversed(options.batch_sizes):
        for name, platform in _PLATFORMS.items():
            candidate = _candidate(options, count, platform)
            time_ = statistics.median(candidate.seconds_per_image(options.steps) for _ in range(3))
            table.rows.append((name, count, 1000 * time_ / passes))
            table.save(options.out, "layers")
    publish(table, options.out, "layers")


def _candidate(options: argparse.Namespace, count: int, platform: str | None) -> Candidate:
    inputs = random_images(count, options.size, options.size)
    state = su_jax.init(model_named(options.network), *inputs, platform=platform)
    candidate = Candidate(count, lambda n: jax.block_until_ready(su_jax.advance(state, n)))
    candidate.warm_up()
    return candidate


# Each with its share of the time. What a stage does not use goes to the later ones.
STAGES = ((correctness, 2), (baselines, 3), (profile, 1), (layers, 2), (compiled_baselines, 3))


def run_for(limit: float, stage: Callable[..., None], options: argparse.Namespace) -> str:
    """Run a stage in a process of its own, because a compiler cannot be interrupted."""
    process = multiprocessing.get_context("spawn").Process(target=stage, args=(options,))
    process.start()
    process.join(limit)
    outcome = {None: "out of time", 0: "done"}.get(process.exitcode, "failed")
    process.kill()
    process.join()
    return outcome


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accelerator", description=__doc__)
    add = parser.add_argument
    add("--network", default="resnet50")
    add("--batch-sizes", nargs="+", type=int, default=[16, 64])
    add("--steps", type=int, default=20)
    add("--size", type=int, default=299)
    add("--minutes", type=float, default=7.5)
    add("--out", type=Path, default=Path("accelerator"))
    options = parser.parse_args(given)
    options.out.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + 60 * options.minutes
    rows: list[Sequence[Cell]] = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", cache)
        for index, (stage, share) in enumerate(STAGES):
            start = time.monotonic()
            limit = (deadline - start) * share / sum(later for _, later in STAGES[index:])
            rows.append((stage.__name__, run_for(limit, stage, options), time.monotonic() - start))
    publish(Table("Stages", ("Stage", "Outcome", "Seconds"), rows), options.out, "stages")
    sys.exit(any(outcome != "done" for _, outcome, _ in rows))


if __name__ == "__main__":
    main()
