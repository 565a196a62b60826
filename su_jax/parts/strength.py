"""A view that varies how strongly the perturbation shows."""

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import Branches, Example, View, require_within


class RandomStrength(View):
    """Scale the perturbation by a factor that is uniform from `weakest` to `strongest`.

    A victim feels the perturbation less than the surrogate does. When it is weak, the surrogate
    too sees the true class again, and the attack goes on working against that.
    """

    weakest: float = 0.6
    strongest: float = 1.25

    def check(self) -> None:
        require_within("The weakest factor", self.weakest, 0, 1e3)
        require_within("The strongest factor", self.strongest, 0, 1e3)

    def sample(self, key: Array, example: Example) -> Array:
        return jax.random.uniform(key, (), jnp.float32, self.weakest, self.strongest)

    def apply(self, draw: Array, copy: Array, branches: Branches) -> Branches:
        return branches._replace(delta=draw * branches.delta)
