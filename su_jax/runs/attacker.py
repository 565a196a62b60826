"""From a dataset's items to batches of adversarial images and their records."""

import statistics
import time
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import batched

import numpy as np

from su_jax.data.dataset import Dataset
from su_jax.data.examples import ExampleSet
from su_jax.data.listing import Item
from su_jax.driver.batches import BatchAttacker
from su_jax.driver.prepare import as_examples, default_pool, prepare
from su_jax.driver.problem import Problem
from su_jax.errors import first_few
from su_jax.models.base import Classifier
from su_jax.parts import Example, Pool
from su_jax.parts.base import NO_LABEL, POOL_SIZE
from su_jax.pixels import to_bytes
from su_jax.progress import Tick, progress_bar
from su_jax.runs.folder import Record
from su_jax.runs.pipeline import Batch
from su_jax.runs.roster import Roster
from su_jax.runs.settings import CLEAN, Settings, Step
from su_jax.runs.targets import choose_targets
from su_jax.streaming import map_ahead

_TIMED_PASSES = 10


class DatasetAttacker:
    def __init__(
        self,
        dataset: Dataset,
        problem: Problem,
        settings: Settings,
        surrogates: Sequence[Classifier],
        roster: Roster,
        by_class: ExampleSet | None = None,
    ) -> None:
        self._dataset, self._settings, self._by_class = dataset, settings, by_class
        shape, stops = (*dataset.size, 3), [int(step) for step in settings.eval_at]
        self._guides = [roster.scorer(surrogate, shape) for surrogate in surrogates]
        setup = prepare(problem, surrogates, shape, partial(self._pool, problem))
        self._attacker = BatchAttacker(setup, roster.count, shape, stops, roster.batch_size)
        self.layout, self.backend = self._attacker.layout, self._attacker.backend
        self._paces: list[float] = []

    def batches(self, items: Sequence[Item], progress: bool) -> Iterator[Batch]:
        size, stalled = self.layout.size, []
        kept_steps = None if self._settings.record_gradient_norms else 0
        loaded = batched(map_ahead(self._dataset.pixels, items, ahead=size), size)
        with progress_bar("Attacking", len(items), shown=progress) as tick:
            for batch, pixels in zip(batched(items, size), loaded, strict=True):
                clean = np.stack(pixels)
                examples = self._examples(batch, clean)
                outcome = self._attacker.run(self._with_exemplars(examples), self._timed(tick))
                found = examples.target, outcome.stalled, outcome.gradient_norms[:, :kept_steps]
                records = [
                    Record(item.id, item.label, *values)
                    for item, *values in zip(batch, *(x.tolist() for x in found), strict=True)
                ]
                stalled += [record.id for record in records if record.stalled]
                images: dict[Step, np.ndarray] = {s: to_bytes(x) for s, x in outcome.images.items()}
                yield Batch(records, {CLEAN: clean, **images})
        if stalled:
            which = first_few(stalled)
            message = f"The gradient was zero in every step for {which}, which did not move."
            warnings.warn(message, stacklevel=2)

    @property
    def seconds_for_an_image(self) -> float | None:
        """The median pace of `batches`, after the first call of the loop, which compiles it."""
        return statistics.median(self._paces[1:]) if self._paces[1:] else None

    def _timed(self, tick: Tick) -> Tick:
        times = [time.perf_counter()]

        def timed(images: float) -> None:
            times.append(time.perf_counter())
            self._paces.append((times[-1] - times[-2]) / images)
            tick(images)

        return timed

    def seconds_for_a_step(self, items: Sequence[Item]) -> float:
        """One image's share of a step, from a few steps that follow two untimed ones."""
        batch = items[: self.layout.size]
        steps = max(1, _TIMED_PASSES // (self._settings.passes or 1))
        examples = self._examples(batch, np.stack([self._dataset.pixels(item) for item in batch]))
        examples = self._with_exemplars(examples)
        times: list[float] = []
        self._attacker.run(examples, lambda _: times.append(time.perf_counter()), (1, 2, 2 + steps))
        return (times[-1] - times[1]) / steps / len(batch)

    def _examples(self, items: Sequence[Item], clean: np.ndarray) -> Example:
        settings = self._settings
        pixels = {item.id: image for item, image in zip(items, clean, strict=True)}
        targets = list(choose_targets(items, lambda item: pixels[item.id], settings, self._guides))
        labels = np.array([NO_LABEL if item.label is None else item.label for item in items])
        ids = np.array([item.number for item in items])
        return as_examples(clean, np.array(targets), labels, ids, targeted=settings.targeted)

    def _with_exemplars(self, examples: Example) -> Example:
        return examples._replace(exemplars=self._by_class and self._by_class.of(examples.target))

    def _pool(self, problem: Problem) -> Pool:
        items = self._dataset.items[:POOL_SIZE]
        clean = np.stack([self._dataset.pixels(item) for item in items])
        return default_pool(problem.method, self._examples(items, clean))
