"""The programs that are timed, each in the configurations that might be its fastest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

import su_jax
from checkpoints_tools.convert import read_state_dict
from checkpoints_tools.fetch import fetch
from su_jax.models import torch_twin


@dataclass(frozen=True)
class Job:
    network: str
    size: int
    random_weights: bool
    batch_sizes: Sequence[int]

    def inputs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        generator = np.random.default_rng(0)
        images = generator.random((count, self.size, self.size, 3), np.float32)
        return images, generator.integers(1000, size=count)


@dataclass(frozen=True)
class Candidate:
    batch_size: int
    run: Callable[[int], object]  # attacks one batch for so many steps, and waits for the result
    compiled: bool = False


def su_jax_candidates(job: Job, precision: str) -> Iterator[Candidate]:
    model = (su_jax.random_model if job.random_weights else su_jax.load_model)(job.network)

    def run(state: su_jax.State, steps: int) -> object:
        # PyTorch's float32 convolutions use TF32 on a GPU by default, so ours do too.
        with jax.default_matmul_precision(
            "tensorfloat32" if jax.default_backend() == "gpu" else None
        ):
            return su_jax.advance(state, steps).images.block_until_ready()

    for count in job.batch_sizes:
        state = su_jax.init(model, *job.inputs(count), "dtmi-su", precision=precision)
        yield Candidate(count, partial(run, state), compiled=True)


def torch_candidates(
    job: Job, precision: str, *, tuned: bool, try_compile: bool
) -> Iterator[Candidate]:
    import torch

    from benchmarks import torch_baselines

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    weights = None if job.random_weights else read_state_dict(fetch(job.network)[0])
    network, dtype = torch_twin.build(job.network, weights), getattr(torch, precision)
    surrogate = torch_baselines.Surrogate(job.network, network, tuned=tuned, dtype=dtype).to(device)

    def run(program: Any, images: Any, targets: Any, steps: int) -> object:
        torch.backends.cudnn.benchmark = tuned
        delta = torch_baselines.attack(program, images, targets, steps, torch_baselines.Draws())
        return delta.abs().max().item()

    programs = {False: surrogate}
    if tuned and try_compile:
        # Each batch size, image size and precision compiles apart. The mode adds CUDA graphs.
        torch._dynamo.config.recompile_limit = 64
        mode = "reduce-overhead" if device == "cuda" else None
        programs[True] = torch.compile(surrogate, mode=mode, dynamic=False)
    for count in job.batch_sizes:
        images, targets = (torch.tensor(array, device=device) for array in job.inputs(count))
        images = images.permute(0, 3, 1, 2).contiguous(memory_format=surrogate.layout)
        for compiled, program in programs.items():
            yield Candidate(count, partial(run, program, images, targets), compiled)
