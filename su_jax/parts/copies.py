"""Parts that average the gradient over several copies of the views."""

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import NO_LABEL, Branches, Example, UsesPool, View, require_within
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


class Admix(View, UsesPool):
    """Admix (Wang et al. 2021): copies that each gain a little of another clean image."""

    strength: float = 0.2
    count: int = static(default=3)
    needs_other_images = True

    def check(self) -> None:
        require_within("Admix's strength", self.strength, 0, 1)
        require_within("Admix's number of copies", self.count, 1, 1000)

    @property
    def copies(self) -> int:
        return self.count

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
