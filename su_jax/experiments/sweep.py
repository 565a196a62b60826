"""Surrogates, methods, budgets and seeds, crossed as ordinary runs."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from su_jax import defaults
from su_jax.data.dataset import Dataset
from su_jax.data.examples import Examples, refuse_unused
from su_jax.driver.problem import ProblemOptions
from su_jax.errors import InputError
from su_jax.experiments.schedule import run_all
from su_jax.loading.resolve import Models
from su_jax.methods import make_method
from su_jax.parts import Loss, Method
from su_jax.reports.report import Report, report
from su_jax.runs.folder import Run, is_run
from su_jax.runs.job import Job
from su_jax.runs.request import Request
from su_jax.runs.workload import Workload
from su_jax.user_parts import load_method


def sweep(
    data: str | Path | Dataset,
    out: str | Path,
    surrogates: Iterable[Models] = (defaults.SURROGATE,),
    victims: Models | None = None,
    methods: Iterable[str | Method] | Mapping[str, Method] = (defaults.METHOD,),
    *,
    losses: Iterable[str | Loss | None] = (None,),
    epsilons: Iterable[float | None] = (None,),
    seeds: Iterable[int] = (defaults.SEED,),
    steps: int | None = None,
    passes: int | None = None,
    eval_at: Iterable[int] = (),
    examples: Examples | None = None,
    norm: str = defaults.NORM,
    targeted: bool = True,
    precision: str = defaults.PRECISION,
    batch_size: int | None = None,
    shard: tuple[int, int] = (0, 1),
    trust_labels: bool = False,
    progress: bool = False,
    dry_run: bool = False,
) -> Report:
    """Make or resume a run in `out/runs` for each combination, and report on them all.

    Every run is checked before the first begins. The report is saved in `out/report` once all
    shards have finished.

    Args:
        surrogates: Models or their names, each attacked from in turn. A list in it is an ensemble.
        methods: Names or `Method`s. A dictionary gives them names of your own.
        losses: None stands for each method's own.
        progress: Whether to say first how long it will take, and then show how far it is.
        dry_run: Whether to say that and stop, with an empty report.

    The other arguments are those of `run_attack`.
    """
    out, eval_at = Path(out).expanduser(), list(eval_at)
    if out.is_file() or is_run(out):
        raise InputError(f"{out} is a file or a single run. A sweep needs a folder of its own.")
    if isinstance(methods, Mapping):
        methods = [make_method(load_method(m)).replace(name=name) for name, m in methods.items()]
    shared = ProblemOptions(norm=norm, targeted=targeted, precision=precision)
    recipes = [
        Request.of(method, loss, steps, passes, eval_at, False, {**shared, "epsilon": epsilon})
        for epsilon, method, loss in product(
            _axis("epsilons", epsilons),
            map(load_method, _axis("methods", methods)),
            _axis("losses", losses),
        )
    ]
    requests = [r.with_seed(seed) for r, seed in product(recipes, _axis("seeds", seeds))]
    refuse_unused(examples, [request.problem.method for request in requests])
    workload = Workload(
        data, shard, batch_size, examples=examples, trust_labels=trust_labels, progress=progress
    )
    sources = [(given, workload.name_of(given)) for given in _axis("surrogates", surrogates)]
    cells = [
        (out / "runs" / _folder_name(name, request), given, request)
        for (given, name), request in product(sources, requests)
    ]
    _require_distinct([folder.name for folder, _, _ in cells])
    jobs = [Job(workload, folder, given, victims, request) for folder, given, request in cells]
    return _report(run_all(jobs, progress=progress, dry_run=dry_run), out / "report")


def _axis(name: str, values: Any) -> list[Any]:
    """A lone value is an axis of one."""
    is_many = isinstance(values, Iterable) and not (isinstance(values, str) or callable(values))
    if not (axis := list(values) if is_many else [values]):
        raise InputError(f"A sweep needs at least one of its {name}.")
    return axis


def _folder_name(surrogates: str, request: Request) -> str:
    """It names every axis, so that a sweep with more values finds the runs that it already has."""
    problem = request.problem
    epsilon = problem.budget.epsilon
    budget = f"eps{255 * epsilon:g}" if problem.norm == "linf" else f"{problem.norm}-{epsilon:g}"
    names = surrogates, problem.method.name, request.loss_name, budget, f"seed{problem.seed}"
    return re.sub(r"[^\w.+-]|^\.", "-", "_".join(names))


def _require_distinct(names: list[str]) -> None:
    name, count = Counter(map(str.casefold, names)).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} runs of the sweep would be called {name}. Give each value once, and name "
            "your own: methods={'mine': method}, or su_jax.wrap(model, name=...)."
        )


def _report(runs: list[Run], folder: Path) -> Report:
    counts = [sum(1 for _ in run.records()) for run in runs]
    if not (begun := [run for run, count in zip(runs, counts, strict=True) if count]):
        return Report()
    result = report(*begun)
    if counts == [run.settings.images for run in runs]:
        result.save(folder)
    return result
