"""Float32 logits of saved images, in batches of bounded size."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np

from su_jax.adapters.defended import Defended
from su_jax.adapters.outputs import as_logits
from su_jax.adapters.victims import Resized, Victim
from su_jax.driver.layout import Layout, joined
from su_jax.errors import InputError
from su_jax.loading.identify import identify
from su_jax.models.base import Classifier
from su_jax.models.identity import Identity
from su_jax.models.preprocess import Preprocess
from su_jax.pixels import to_floats


class Scorer:
    """Runs one victim on about `count` images of one `shape`, a batch at a time."""

    def __init__(
        self,
        victim: Victim,
        count: int,
        shape: tuple[int, ...],
        batch_size: int | None = None,
        source: str | None = None,
    ) -> None:
        self.source = source  # what loads the victim again, if its name does not
        self.name, self.victim, self._shape = victim.name, victim, shape
        if isinstance(victim, Defended):
            shape, victim = victim.seen_shape(shape), victim.victim
        self._defended_size = shape[:2]
        self._front = victim.front if isinstance(victim, Resized) else None
        self.network = victim.victim if isinstance(victim, Resized) else victim
        seen = (*self._front.size, 3) if self._front and self._front.size else shape
        self.layout = Layout(count, batch_size, max(shape, seen))
        if isinstance(self.network, Classifier):
            self.classes = self.network.output_shapes(seen)[0].shape[-1]
            self.network = self.layout.replicate(self.network)
            self.layout.shrink_to_fit(Classifier.compiled_logits, partial(self._arguments, seen))
        else:
            self.classes = self.network(np.zeros((1, *seen), np.float32)).shape[-1]

    @cached_property
    def identity(self) -> Identity:
        return identify(self.victim, self._shape, self.undefended)

    def __call__(self, images: np.ndarray, ids: Sequence[str] | None = None) -> np.ndarray:
        """`ids` decide the draws of random defences."""
        if isinstance(self.victim, Defended):
            images = self.victim.defend(images, ids)
        return self.undefended(images)

    def undefended(self, images: np.ndarray) -> np.ndarray:
        """Skip any defences, but resize to the size that they give, which the victim expects."""
        if isinstance(self.victim, Defended) and images.shape[1:3] != self._defended_size:
            images = np.asarray(Preprocess(self._defended_size)(to_floats(images)))
        # A model outside JAX runs on one device, however many JAX has.
        size = self.layout.size if isinstance(self.network, Classifier) else self.layout.per_device
        batches = (to_floats(images[start : start + size]) for start in range(0, len(images), size))
        logits = as_logits(np.concatenate([self._batch_scores(batch) for batch in batches]))
        if not np.isfinite(logits).all():
            raise InputError(f"{self.name} returned NaN or infinite logits.")
        return logits

    def _arguments(self, shape: tuple[int, ...]) -> tuple[Any, ...]:
        lane = jax.ShapeDtypeStruct((self.layout.lane_size, *shape), np.float32)
        return self.network, self.layout.shard(lane)

    def _batch_scores(self, batch: np.ndarray) -> np.ndarray:
        if self._front:
            batch = np.asarray(self._front(batch))
        if isinstance(self.network, Classifier):
            lanes = [(self.network, lane) for lane in self.layout.split(batch)]
            return joined(self.layout.run(Classifier.compiled_logits, lanes), len(batch))
        return self.network(batch)


def margins(logits: np.ndarray, classes: Sequence[int] | np.ndarray) -> np.ndarray:
    """By how much each row's logit of its class exceeds the largest other logit."""
    is_own: Any = np.arange(logits.shape[1]) == np.asarray(classes)[:, None]
    return logits[is_own] - np.where(is_own, -np.inf, logits).max(axis=1)
