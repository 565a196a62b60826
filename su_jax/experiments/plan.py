"""One of the paper's experiments on a dataset, as a ready-made sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from su_jax import defaults
from su_jax.data.dataset import Dataset
from su_jax.data.listing import file_stem
from su_jax.driver.problem import ProblemOptions
from su_jax.errors import InputError
from su_jax.experiments import presentation
from su_jax.experiments.catalogue import EXPERIMENTS
from su_jax.experiments.schedule import run_all
from su_jax.networks.zoo import STANDARD_NETWORKS
from su_jax.reports.report import Report
from su_jax.reports.universality import universality_report
from su_jax.runs.job import Job
from su_jax.runs.request import Request
from su_jax.runs.results import Results
from su_jax.runs.workload import Workload
from su_jax.validation import require_count, require_one_of


class Cell(NamedTuple):
    surrogates: tuple[str, ...]
    variant: str  # a key of the experiment's methods


class Plan:
    """One of the paper's experiments, ready to run.

    Args:
        experiment: A key of `EXPERIMENTS`.
        data: A `Dataset`, or a source for one.
        steps: How many steps each attack takes.
        networks: Models or their names. They take turns as surrogates and as victims.
        surrogate: The name of the only network to attack from or, in an ensemble, to hold out.
        only: Keys of the experiment's `methods`, to run no others.
    """

    def __init__(
        self,
        experiment: str,
        data: str | Path | Dataset,
        *,
        steps: int = defaults.STEPS,
        networks: Sequence[Any] = STANDARD_NETWORKS,
        surrogate: str | None = None,
        only: str | Sequence[str] = (),
    ) -> None:
        require_one_of("experiment", experiment, EXPERIMENTS)
        require_count("The number of steps", steps, minimum=1)
        self.name, self.experiment = experiment, EXPERIMENTS[experiment]
        if only:
            self.experiment = self.experiment.narrowed([only] if isinstance(only, str) else only)
        self.dataset, self.steps = Dataset.of(data), steps
        self._networks = {getattr(network, "name", str(network)): network for network in networks}
        self.jobs = [
            Cell(surrogates, variant)
            for surrogates in self._surrogate_sets(surrogate)
            for variant in self.experiment.methods
        ]

    @property
    def passes(self) -> int:
        """Forward and backward passes of a surrogate, over all runs."""
        methods = self.experiment.methods
        each_step = sum(len(job.surrogates) * methods[job.variant].passes for job in self.jobs)
        return each_step * self.steps * len(self.dataset)

    def cost(self) -> str:
        text = (
            f"{self.experiment.heading}: {len(self.jobs)} runs of {len(self.dataset):,} images and "
            f"{self.steps} steps cost {self.passes:,} passes"
        )
        if self.experiment.shows == "universality":
            crossings = len(self.jobs) * len(self.dataset) * (len(self.dataset) + 1)
            text += f", and crossing the perturbations {crossings:,} forward passes"
        return f"{text}."

    def run(
        self,
        out: str | Path,
        *,
        seed: int = defaults.SEED,
        precision: str = defaults.PRECISION,
        batch_size: int | None = None,
        trust_labels: bool = False,
        progress: bool = False,
    ) -> Report:
        """Make or resume every run in `out/runs`, and save the report in `out`.

        The options are those of `sweep`.
        """
        experiment, out = self.experiment, Path(out).expanduser()
        is_study = experiment.shows == "universality"
        workload = Workload(
            self.dataset, (0, 1), batch_size, trust_labels=trust_labels, progress=progress
        )
        options = ProblemOptions(epsilon=experiment.epsilon, seed=seed, precision=precision)
        # Both measures of the study come from the same runs.
        folder = out / "runs" / ("study" if is_study else self.name)
        jobs = {}
        for names, variant in self.jobs:
            surrogates = [self._networks[name] for name in names]
            others = [model for name, model in self._networks.items() if name not in names]
            source, request = workload.name_of(surrogates), self._request(variant, options)
            path = folder / file_stem(source) / variant
            jobs[source, variant] = Job(
                workload, path, surrogates, others * (not is_study), request
            )
        runs = run_all(list(jobs.values()), progress=progress)
        if is_study:
            model = next(iter(jobs.values())).models
            report = universality_report(model, runs, batch_size=batch_size, progress=progress)
        else:
            grid = dict(zip(jobs, map(Results, runs), strict=True))
            report = presentation.present(self.name, experiment, grid)
        report.save(out)
        return report

    def _request(self, variant: str, options: ProblemOptions) -> Request:
        experiment = self.experiment
        eval_at = [step for step in experiment.eval_at if step < self.steps]
        method, records_norms = experiment.methods[variant], experiment.shows == "convergence"
        return Request.of(method, None, self.steps, None, eval_at, records_norms, options)

    def _surrogate_sets(self, chosen: str | None) -> list[tuple[str, ...]]:
        rule, names = self.experiment.surrogates, list(self._networks)
        if len(names) < 2 and self.experiment.shows != "universality":
            raise InputError("Transfer needs at least two networks.")
        turns = [chosen] if chosen else names if rule in ("each", "all but each") else [rule]
        if turns[0] not in names:
            raise InputError(
                f"The surrogate {turns[0]} is not among the networks: {', '.join(names)}."
            )
        is_held_out = rule == "all but each"
        return [tuple(name for name in names if (name == turn) != is_held_out) for turn in turns]
