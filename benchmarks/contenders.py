"""The programs that are timed, each in the configurations that might be its fastest."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

import su_jax
from benchmarks.timing import Candidate, on_cpu, random_images
from checkpoints_tools.fetch import fetch
from checkpoints_tools.reading import read_tensors
from su_jax.driver.prepare import resolve_precision
from su_jax.networks import torch_twin


@dataclass(frozen=True)
class Job:
    network: str
    size: int
    random_weights: bool
    batch_sizes: Sequence[int]

    def inputs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return random_images(count, self.size, self.size)


def rival_precision(precision: str) -> str:
    """PyTorch has no gradient in int8, so that meets the device's fastest floats."""
    return resolve_precision("auto") if precision == "int8" else precision


def with_a_core_each(run: Callable[..., object], *batches: Any) -> None:
    """Call `run` for each image of PyTorch's batches on a core of its own, as su_jax does."""
    import torch

    cores = torch.get_num_threads()
    with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
        list(pool.map(run, *(batch.split(1) for batch in batches)))
    torch.set_num_threads(cores)


def torch_compiled(module: Any) -> Any:
    """With CUDA graphs on a GPU. Each batch size, image size and precision compiles apart."""
    import torch

    torch._dynamo.config.recompile_limit = 64
    return torch.compile(module, mode=None if on_cpu() else "reduce-overhead", dynamic=False)


def su_jax_candidates(job: Job, precision: str) -> Iterator[Candidate]:
    model = (su_jax.random_model if job.random_weights else su_jax.load_model)(job.network)

    def run(images: np.ndarray, targets: np.ndarray, steps: int) -> object:
        # PyTorch's float32 convolutions use TF32 on a GPU by default, so ours do too.
        matmul = "tensorfloat32" if jax.default_backend() == "gpu" else None
        with jax.default_matmul_precision(matmul), jax.default_device(jax.local_devices()[0]):
            options: dict[str, Any] = {"precision": precision, "batch_size": len(images)}
            return su_jax.attack(model, images, targets, steps=steps, **options)

    for count in job.batch_sizes:
        yield Candidate(count, partial(run, *job.inputs(count)))


def torch_candidates(
    job: Job, precision: str, *, tuned: bool, try_compile: bool
) -> Iterator[Candidate]:
    import torch

    from benchmarks import torch_baselines

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    weights = None if job.random_weights else read_tensors(fetch(job.network)[0])
    network, dtype = torch_twin.build(job.network, weights), getattr(torch, precision)
    surrogate = torch_baselines.Surrogate(job.network, network, tuned=tuned, dtype=dtype).to(device)

    def run(program: Any, images: Any, targets: Any, steps: int) -> object:
        torch.backends.cudnn.benchmark = tuned
        delta = torch_baselines.attack(program, images, targets, steps, torch_baselines.Draws())
        return delta.abs().max().item()

    def run_apart(images: Any, targets: Any, steps: int) -> None:
        with_a_core_each(partial(run, surrogate, steps=steps), images, targets)

    programs = {"plain": surrogate}
    if tuned and try_compile:
        programs["compiled"] = torch_compiled(surrogate)
    for count in job.batch_sizes:
        images, targets = (torch.tensor(array, device=device) for array in job.inputs(count))
        images = images.permute(0, 3, 1, 2).contiguous(memory_format=surrogate.layout)
        for form, program in programs.items():
            yield Candidate(count, partial(run, program, images, targets), form)
        if tuned and device == "cpu" and count > 1:
            yield Candidate(count, partial(run_apart, images, targets), "a core each")
