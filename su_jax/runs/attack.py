"""Attacking a dataset into a run folder, or resuming there."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack

from su_jax import defaults
from su_jax.data.dataset import Dataset
from su_jax.data.examples import Examples, refuse_unused
from su_jax.driver.problem import ProblemOptions
from su_jax.loading.resolve import Models
from su_jax.parts import Loss, Method
from su_jax.runs.folder import Run
from su_jax.runs.job import Job
from su_jax.runs.request import Request
from su_jax.runs.workload import Workload
from su_jax.runs.writer import require_run_or_empty


def run_attack(
    data: str | Path | Dataset,
    out: str | Path,
    surrogates: Models = defaults.SURROGATE,
    victims: Models | None = None,
    method: str | Method = defaults.METHOD,
    *,
    loss: str | Loss | None = None,
    steps: int | None = None,
    passes: int | None = None,
    eval_at: Iterable[int] = (),
    examples: Examples | None = None,
    batch_size: int | None = None,
    shard: tuple[int, int] = (0, 1),
    record_gradient_norms: bool = False,
    trust_labels: bool = False,
    progress: bool = False,
    **options: Unpack[ProblemOptions],
) -> Run:
    """Attack every image of `data`, score it, and save it in `out`. Call again to resume.

    Args:
        data: A `Dataset`, or a source for one. A wider selection of it grows the run.
        out: The run folder: new, empty, or holding an earlier part of this same run.
        surrogates: Models or their names. Several form an ensemble. They are scored too.
        victims: Models or their names. The default is the other standard networks.
        steps: How many steps to take, by default the method's own.
        passes: In place of `steps`: how many passes of each surrogate an image may cost.
        eval_at: Earlier steps at which to save and score as well.
        shard: `(i, n)` takes every n-th image, starting at i, which counts from 0.
        trust_labels: Whether to go on when clean accuracy is near chance.

    The other arguments are those of `attack`.
    """
    request = Request.of(method, loss, steps, passes, eval_at, record_gradient_norms, options)
    out = Path(out).expanduser()
    require_run_or_empty(out)
    refuse_unused(examples, [request.problem.method])
    workload = Workload(
        data, shard, batch_size, examples=examples, trust_labels=trust_labels, progress=progress
    )
    return Job(workload, out, surrogates, victims, request).run()
