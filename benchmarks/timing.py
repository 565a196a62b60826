"""Timing attacks side by side, without their set-up, and showing the result."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import numpy as np
from rich.console import Console

import su_jax
from su_jax.reports.formats import Table

_TRIAL_STEPS = 10  # a whole cycle of DI's coin

model_named = cache(su_jax.random_model)


@dataclass(frozen=True)
class Candidate:
    batch_size: int
    run: Callable[[int], object]  # attacks one batch for so many steps, and waits for the result
    form: str = "compiled"  # how the program runs

    def warm_up(self) -> None:
        # Two steps meet both of DI's sizes. CUDA graphs record only after a few calls of each.
        self.run(2 if on_cpu() else _TRIAL_STEPS)
        self.run(0)

    def seconds_per_image(self, steps: int) -> float:
        """A run of no steps is all set-up, so its time is taken off."""
        whole, set_up = (seconds(self.run, count) for count in (steps, 0))
        return (whole - set_up) / self.batch_size


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def seconds(function: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - start


def peak_gigabytes(ru_maxrss: int) -> float:
    return ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def fastest(candidates: Iterable[Candidate]) -> Candidate:
    listed = list(candidates)
    for candidate in listed:
        candidate.warm_up()
    if len(listed) == 1:
        return listed[0]
    return min(listed, key=lambda candidate: candidate.seconds_per_image(_TRIAL_STEPS))


def take_turns[K](timers: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, list[float]]:
    """Taking turns spreads a noisy machine's slow spells over all the programs."""
    by_round = [[timer() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, np.transpose(by_round).tolist(), strict=True))


def random_images(count: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return noise, which is the worst case for PNG files, and a target for each image."""
    generator = np.random.default_rng(0)
    images = generator.random((count, height, width, 3), np.float32)
    return images, generator.integers(1000, size=count)


def publish(table: Table, folder: Path | None, stem: str) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        table.save(folder, stem)
    Console(width=120).print(table)
