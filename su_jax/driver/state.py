"""What the loop reads, and what it carries from step to step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from su_jax.driver.budget import to_grid
from su_jax.models.base import Classifier
from su_jax.parts import Example, Method
from su_jax.pytree import Pytree, static


class Setup(Pytree):
    """All that the images of an attack share."""

    surrogates: tuple[Classifier, ...]
    method: Method
    epsilon: Array
    key: Array
    targeted: bool = static()


class Iterate(NamedTuple):
    """One image's progress. In a batch, every field has a leading axis."""

    delta: Array
    update_state: optax.OptState
    gradient: Array  # of the last step's objective, before TI and MI
    total_gradient: Array  # magnitudes summed over all steps: 0 if there never was a gradient


class State(Pytree):
    """An attack on a batch of images, after `step` steps."""

    setup: Setup
    examples: Example
    iterates: Iterate
    step: Array

    @property
    def delta(self) -> Array:
        """The perturbations, before rounding."""
        return self.iterates.delta

    @property
    def images(self) -> Array:
        """The adversarial images so far, within the budget and on the 8-bit grid."""
        clean = self.examples.image
        return jnp.where(self.step == 0, clean, to_grid(clean, self.delta, self.setup.epsilon))

    @property
    def gradient_norms(self) -> Array:
        """The L2 norm of each image's last gradient."""
        gradients = self.iterates.gradient.reshape(len(self.delta), -1)
        # Squares of a saturated loss's gradient would underflow without this scaling.
        scale = jnp.maximum(jnp.abs(gradients).max(axis=1), jnp.finfo(jnp.float32).tiny)
        return scale * jnp.linalg.norm(gradients / scale[:, None], axis=1)


def start(setup: Setup, examples: Example) -> State:
    """Return the state before the first step."""
    iterates = _first_iterates(setup.method, examples.image)
    return State(setup, examples, iterates, jnp.zeros((), jnp.int32))


@jax.jit
def _first_iterates(method: Method, images: Array) -> Iterate:
    def first(image: Array) -> Iterate:
        zeros = jnp.zeros_like(image)
        return Iterate(zeros, method.update.transform().init(zeros), zeros, zeros.max())

    return jax.vmap(first)(images)
