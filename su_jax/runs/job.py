"""One run of an attack: checked when it is made, and written by `run`."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

from su_jax.data.examples import ExampleSet
from su_jax.driver.compatibility import check_labels, count_classes
from su_jax.driver.prepare import resolve_precision
from su_jax.loading.resolve import Models, default_victims
from su_jax.runs import provenance
from su_jax.runs.attacker import DatasetAttacker
from su_jax.runs.descriptions import describe
from su_jax.runs.draft import Draft
from su_jax.runs.folder import Run, is_run
from su_jax.runs.request import Request
from su_jax.runs.settings import Settings
from su_jax.runs.targets import choose_targets
from su_jax.runs.workload import Workload
from su_jax.runs.writer import require_run_or_empty


class Job:
    """Making one writes nothing, and raises for anything that would stop the run at its start."""

    def __init__(
        self,
        workload: Workload,
        out: Path,
        surrogates: Models,
        victims: Models | None,
        request: Request,
    ) -> None:
        self.workload, self.out, self.request = workload, out, request
        dataset, roster, problem = workload.dataset, workload.roster, request.problem
        require_run_or_empty(out)
        earlier = Run(out) if is_run(out) else None
        self.models = workload.surrogates(surrogates)
        shape = (*dataset.size, 3)
        classes = count_classes(self.models, problem.method, shape)
        dataset.check(classes, targeted=problem.targeted)
        check_labels(problem, all_known=all(item.label is not None for item in dataset.items))
        self._examples = ExampleSet.for_method(
            problem.method, workload.examples, dataset.size, classes, dataset.class_names
        )
        precision = problem.precision
        if earlier and precision == "auto":  # whatever kind of device this is
            precision = earlier.settings.precision or precision
        self.problem = replace(problem, precision=resolve_precision(precision, self.models))

        victims = default_victims(self.models, classes) if victims is None else victims
        scorers = roster.scorers([*self.models, *roster.victims(victims, shape)], shape)
        known = earlier.victims if earlier else []
        workload.check_newcomers([s for s in scorers if s.name not in known], scorers[0])
        self.settings = self._settings(classes)
        if self._examples:
            guides = [roster.scorer(model, shape) for model in self.models]
            targets = choose_targets(workload.items, dataset.pixels, self.settings, guides)
            workload.check_examples(self._examples, targets, guides[0])
        if note := self.settings.budget_note:
            warnings.warn(note, stacklevel=3)
        uses_pool = bool(problem.method.awaiting_pool)
        self.draft = Draft(workload, out, self.settings, scorers, uses_pool=uses_pool)

    @property
    def passes_left(self) -> int:
        each_step = self.problem.method.passes * len(self.models)
        return len(self.draft.pending) * self.request.stops[-1] * each_step

    def attacker(self) -> DatasetAttacker:
        dataset, roster = self.workload.dataset, self.workload.roster
        return DatasetAttacker(
            dataset, self.problem, self.settings, self.models, roster, self._examples
        )

    def run(self) -> Run:
        if not self.draft.pending:
            return self.draft.write()
        attacker = self.attacker()
        return self.draft.write(
            partial(attacker.batches, progress=self.workload.progress),
            layout=attacker.layout,
            backend=attacker.backend,
            seconds_for_an_image=lambda: attacker.seconds_for_an_image,
        )

    def _settings(self, classes: int) -> Settings:
        problem, dataset, request = self.problem, self.workload.dataset, self.request
        shape = (*dataset.size, 3)
        return Settings(
            method_name=problem.method.name,
            loss_name=request.loss_name,
            method=describe(problem.method),
            passes=problem.method.passes,
            surrogates=tuple(self.workload.roster.described(m, shape) for m in self.models),
            steps=request.stops[-1],
            eval_at=request.stops,
            epsilon=problem.budget.epsilon,
            norm=problem.norm,
            seed=problem.seed,
            targeted=problem.targeted,
            precision=problem.precision,
            record_gradient_norms=request.record_gradient_norms,
            examples_sha256=self._examples.sha256 if self._examples else None,
            classes=classes,
            **provenance.describe_data(dataset),
        )
