"""The batches of a training. Each follows from the seed and its step, so resuming changes none."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched, chain

import numpy as np

from su_jax.data.dataset import Dataset
from su_jax.data.listing import Item
from su_jax.driver.prepare import as_examples
from su_jax.parts import Example, Exemplars
from su_jax.parts.base import NO_LABEL
from su_jax.streaming import map_ahead


class Feed:
    """Each image of `data` comes with one of `examples`, if there are any."""

    def __init__(self, data: Dataset, examples: Dataset | None, size: int, seed: int) -> None:
        self._sources = [data] if examples is None else [data, examples]
        self._size, self._seed = size, seed

    def batches(self, first: int, end: int) -> Iterator[Example]:
        places = range(first * self._size, end * self._size)
        streams = [self._loaded(number, places) for number in range(len(self._sources))]
        for (items, clean), *shown in zip(*streams, strict=True):
            batch = as_batch(items, clean)
            for _, pixels in shown:
                batch = batch._replace(exemplars=Exemplars(pixels[:, None], None))
            yield batch

    def seen(self, steps: int) -> Iterator[str]:
        """The SHA-256 of each file in the batches of that many steps."""
        return chain.from_iterable(
            map(source.sha256, self._items(number, range(min(steps * self._size, len(source)))))
            for number, source in enumerate(self._sources)
        )

    def _items(self, number: int, places: range) -> Iterator[Item]:
        items = self._sources[number].items

        @lru_cache(maxsize=1)
        def order(epoch: int) -> np.ndarray:
            return np.random.default_rng([self._seed, number, epoch]).permutation(len(items))

        return (items[order(place // len(items))[place % len(items)]] for place in places)

    def _loaded(self, number: int, places: range) -> Iterator[tuple[Sequence[Item], np.ndarray]]:
        pixels = map_ahead(self._sources[number].pixels, self._items(number, places), self._size)
        items = batched(self._items(number, places), self._size)
        return zip(items, map(np.stack, batched(pixels, self._size)), strict=True)


def as_batch(items: Sequence[Item], clean: np.ndarray) -> Example:
    rows = [(i.target, NO_LABEL if i.label is None else i.label, i.number) for i in items]
    targets, labels, ids = np.array(rows).T
    return as_examples(clean, targets, labels, ids, targeted=True)
