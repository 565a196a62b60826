"""Many runs on one workload: how long they will take, and carrying them out in turn."""

import sys
import time
from collections.abc import Hashable, Sequence
from functools import cache

import jax
import numpy as np

from su_jax.errors import InputError
from su_jax.hardware import local_devices
from su_jax.measures.scoring import Scorer
from su_jax.runs.folder import Run
from su_jax.runs.job import Job
from su_jax.text import printable

_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


def run_all(jobs: Sequence[Job], *, progress: bool, dry_run: bool = False) -> list[Run]:
    """With `progress`, first say how long the jobs will take. `dry_run` stops there."""
    if len({(job.settings.size, job.settings.classes) for job in jobs}) > 1:
        raise InputError("The surrogates must agree on the classes and the size. Give --size.")
    if progress or dry_run:
        _say(forecast(jobs))
    if dry_run:
        return []
    runs = []
    for number, job in enumerate(jobs, start=1):
        if progress and job.draft.pending:
            _say(f"Run {number} of {len(jobs)}: {job.out}")
        runs.append(job.run())
    return runs


def forecast(jobs: Sequence[Job]) -> str:
    if not (unfinished := [job for job in jobs if job.draft.pending]):
        return f"All {len(jobs)} runs are finished."
    _say("Timing a few steps of each method.")
    return (
        f"{len(unfinished)} of {len(jobs)} runs have work left: "
        f"{sum(job.passes_left for job in unfinished):,} passes. That will take about "
        f"{_duration(seconds_left(unfinished))} on this {local_devices()[0].device_kind}."
    )


def seconds_left(jobs: Sequence[Job]) -> float:
    """Time each kind of step and each victim once. What that compiles, the runs then use."""
    step_seconds: dict[Hashable, float] = {}

    @cache
    def scoring_seconds(scorer: Scorer) -> float:
        images = np.zeros((scorer.layout.size, *jobs[0].settings.size, 3), np.uint8)
        start = time.perf_counter()
        scorer(images)
        return (time.perf_counter() - start) / len(images)

    total = 0.0
    for job in jobs:
        # The loss and the numbers of a method hardly change its speed.
        kind = *map(id, job.models), jax.tree.structure(job.problem.method.replace(loss=None))
        if kind not in step_seconds:
            step_seconds[kind] = job.attacker().seconds_for_a_step(job.draft.pending)
        stops = job.request.stops
        scoring = (1 + len(stops)) * sum(map(scoring_seconds, job.draft.scorers))
        total += len(job.draft.pending) * (stops[-1] * step_seconds[kind] + scoring)
    return total


def _duration(seconds: float) -> str:
    unit, length = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), _UNITS[-1])
    return f"{seconds / length:.{int(seconds < 10 * length)}f} {unit}"


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
