"""This process's share of a dataset and the models at hand, with the checks between them."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from su_jax.data.dataset import Dataset
from su_jax.data.examples import Examples, ExampleSet
from su_jax.data.listing import Item
from su_jax.errors import InputError
from su_jax.loading.resolve import Models
from su_jax.measures.scoring import Scorer
from su_jax.models.base import Classifier
from su_jax.runs.newcomers import check_normalisation
from su_jax.runs.preflight import check_clean_accuracy, confirm_first_classes, settle_size
from su_jax.runs.roster import Roster
from su_jax.runs.writer import Shard


class Workload:
    """Many jobs can share one."""

    def __init__(
        self,
        data: str | Path | Dataset,
        shard: tuple[int, int] = (0, 1),
        batch_size: int | None = None,
        *,
        examples: Examples | None = None,
        trust_labels: bool = False,
        progress: bool = False,
    ) -> None:
        self.shard = Shard.of_this_process(*shard)
        self.dataset, self.examples = Dataset.of(data), examples
        self.roster = Roster(len(self.items), batch_size)
        self.trust_labels, self.progress = trust_labels, progress
        self._checked: set[Scorer] = set()

    @property
    def items(self) -> list[Item]:
        return self.dataset.items[self.shard.number :: self.shard.total]

    def surrogates(self, given: Models) -> list[Classifier]:
        """Load the surrogates, and size the images for them."""
        self.dataset.scan(self.progress)
        return settle_size(self.dataset, partial(self.roster.surrogates, given))

    def name_of(self, surrogates: Models) -> str:
        return "+".join(model.name for model in self.surrogates(surrogates))

    def check_newcomers(self, scorers: Sequence[Scorer], guide: Scorer) -> None:
        dataset, unchecked = self.dataset, [s for s in scorers if s not in self._checked]

        def likely_class(item: Item) -> int:
            return int(np.argmax(guide.undefended(dataset.pixels(item)[None])))

        check_normalisation(dataset.items, dataset.pixels, unchecked, likely_class)
        if unchecked and not self.trust_labels:
            confirm_first_classes(dataset, guide)
            check_clean_accuracy(dataset.items, dataset.pixels, unchecked)
        self._checked.update(unchecked)

    def check_examples(self, examples: ExampleSet, targets: Iterable[int], guide: Scorer) -> None:
        examples.require(targets)
        if not self.trust_labels:
            try:
                check_clean_accuracy(examples.dataset.items, examples.dataset.pixels, [guide])
            except InputError as error:
                raise InputError(f"In the examples, {examples.source}: {error}") from None
