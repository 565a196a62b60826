"""Parts that average the gradient over several copies of the views."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import NO_LABEL, Branches, Example, Part, Pool, View, require_within
from su_jax.parts.update import unit_mean_magnitude
from su_jax.pytree import static


class ScaleCopies(View):
    """SI (Lin et al. 2020): copies with their pixels scaled by 1, 1/2, 1/4 and so on."""

    count: int = static(default=5)

    def check(self) -> None:
        require_within("SI's number of copies", self.count, 1, 24)

    @property
    def copies(self) -> int:
        return self.count

    def apply(self, draw: None, copy: Array, branches: Branches) -> Branches:
        return Branches(branches.base / 2**copy, branches.delta / 2**copy)


class Admix(View):
    """Admix (Wang et al. 2021): copies that each gain a little of another clean image."""

    strength: float = 0.2
    count: int = static(default=3)
    pool: Pool | None = None

    def check(self) -> None:
        require_within("Admix's strength", self.strength, 0, 1)
        require_within("Admix's number of copies", self.count, 1, 1000)

    @property
    def copies(self) -> int:
        return self.count

    @property
    def needs_pool(self) -> bool:
        return self.pool is None

    def with_pool(self, pool: Pool) -> Self:
        return self.replace(pool=pool) if self.needs_pool else self

    def sample(self, key: Array, example: Example) -> Array:
        """Pick images of other classes or, where the pool has none, any other images."""
        assert self.pool is not None
        images, labels = self.pool
        other_image = (jnp.abs(images - example.image) > 1e-6).any(axis=(1, 2, 3))
        other_class = other_image & ((labels != example.label) | (labels == NO_LABEL))
        allowed = jnp.where(other_class.any(), other_class, other_image)
        return jax.random.choice(key, images, (self.count,), p=allowed.astype(jnp.float32))

    def apply(self, draw: Array, copy: Array, branches: Branches) -> Branches:
        return branches._replace(base=branches.base + self.strength * draw[copy])


class EnhancedMomentum(Part):
    """EMI (Wang et al. 2021): rounds of fresh draws, spread along the last step's gradient."""

    reach: float = 7.0  # in steps, each way
    rounds: int = static(default=11)

    def check(self) -> None:
        require_within("EMI's reach", self.reach, 0, 1e9)
        require_within("EMI's number of rounds", self.rounds, 2, 1000)

    def offset(self, round_: Array, last_gradient: Array, step_size: float) -> Array:
        distance = self.reach * (2 * round_ / (self.rounds - 1) - 1)
        return distance * step_size * unit_mean_magnitude(last_gradient)
