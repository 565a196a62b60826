"""Everywhere (Zeng et al. 2025): the target is to show in each region, not only in the whole."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.models.preprocess import IMAGENET
from su_jax.parts.base import Branches, Example, View, require_within
from su_jax.parts.diverse_inputs import Placement, paste, sample_placement
from su_jax.parts.resampling import scaled_side
from su_jax.pytree import static


class Cells(NamedTuple):
    placement: Placement
    cells: Array  # numbered row by row


class Everywhere(View):
    """Mostly shrink a little. Then copy the whole, and `count` cells alone on the mean colour."""

    probability: float = 0.7  # of shrinking
    count: int = static(default=9)
    grid: int = static(default=4)

    def check(self) -> None:
        require_within("Everywhere's probability", self.probability, 0, 1)
        require_within("Everywhere's grid", self.grid, 1, 100)
        require_within("Everywhere's number of cells", self.count, 1, self.grid**2)

    @property
    def copies(self) -> int:
        return 1 + self.count

    def sample(self, key: Array, example: Example) -> Cells:
        coin_key, placement_key, cells_key = jax.random.split(key, 3)
        sides = example.image.shape[:2]
        size, corner = sample_placement(placement_key, [scaled_side(s, 270) for s in sides], sides)
        shrinks = jax.random.uniform(coin_key, dtype=jnp.float32) < self.probability
        return Cells(
            Placement(jnp.where(shrinks, size, jnp.array(sides)), shrinks * corner),
            jax.random.choice(cells_key, self.grid**2, (self.count,), replace=False),
        )

    def apply(self, draw: Cells, copy: Array, branches: Branches) -> Branches:
        sides = branches.base.shape[1:3]
        shrink = jax.vmap(lambda image: paste(image, draw.placement, sides, sides))
        rows, columns = (jnp.arange(side) * self.grid // side for side in sides)
        is_kept = (copy == 0) | (self.grid * rows[:, None] + columns == draw.cells[copy - 1])
        return Branches(
            jnp.where(is_kept[..., None], shrink(branches.base), jnp.float32(IMAGENET.mean)),
            jnp.where(is_kept[..., None], shrink(branches.delta), 0),
        )
