"""From a gradient to a change of the perturbation."""

from collections.abc import Callable
from functools import reduce
from typing import ClassVar, Self

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax

from su_jax import defaults
from su_jax.errors import InputError
from su_jax.parts.base import Part, require_within
from su_jax.parts.budget import Budget
from su_jax.pytree import Shape, static


class Update(Part):
    """Smooth (TI), normalise and accumulate (MI), then step the steepest way down."""

    step_size: float = 2 / 255
    momentum: float = 1.0  # 0 turns MI off
    smoothing: int = static(default=5)  # the width of TI's kernel; 1 turns TI off
    is_proportional: ClassVar[bool] = False  # to epsilon, whatever the norm

    def check(self) -> None:
        require_within("The step size, on a scale where white is 1,", self.step_size, 0, 0.999)
        require_within("The momentum's decay", self.momentum, 0, 2)
        if self.smoothing < 1 or self.smoothing % 2 == 0:
            raise InputError(f"TI's kernel needs an odd, positive width, not {self.smoothing}.")

    def for_budget(self, budget: Budget, shape: Shape) -> Self:
        """Where steps keep their proportion to the budget, `step_size` is that at 16/255."""
        if not (self.is_proportional or budget.scales_steps):
            return self
        return self.replace(step_size=self.step_size * budget.per_pixel(shape) / defaults.EPSILON)

    def transform(self) -> optax.GradientTransformation:
        return optax.chain(
            optax.stateless(lambda gradient, _: smooth(gradient, self.smoothing)),
            optax.stateless(lambda gradient, _: self._weighed(gradient)),
            optax.trace(self.momentum),
            self._to_change(),
        )

    def _weighed(self, gradient: Array) -> Array:
        return unit_mean_magnitude(gradient)

    def _to_change(self) -> optax.GradientTransformation:
        return optax.chain(_steepest(jnp.sign), optax.scale(-self.step_size))


class RawUpdate(Update):
    """Accumulate the gradients without normalising them, as Zhao et al. 2021 do for `logit`."""

    def _weighed(self, gradient: Array) -> Array:
        return gradient


class DecayingUpdate(Update):
    """Long steps that shorten as 1/sqrt(1 + step/5), with tanh in place of the sign.

    `step_size` is for an epsilon of 16/255, and keeps that proportion to any other.
    """

    step_size: float = 10 / 255
    momentum: float = 0.0
    is_proportional = True

    def _to_change(self) -> optax.GradientTransformation:
        return optax.chain(
            _steepest(lambda direction: jnp.tanh(unit_mean_magnitude(direction))),
            optax.scale_by_schedule(
                lambda step: -self.step_size * lax.rsqrt(1 + jnp.float32(step) / 5)
            ),
        )


def _steepest(squash: Callable[[Array], Array]) -> optax.GradientTransformation:
    def update(
        gradient: Array, state: optax.OptState, params: None = None, *, budget: Budget
    ) -> tuple[Array, optax.OptState]:
        return budget.direction(gradient, squash), state

    return optax.GradientTransformationExtraArgs(optax.init_empty_state, update)


def smooth(gradient: Array, width: int) -> Array:
    """Convolve each channel, zero-padded, with a Gaussian that spans three deviations each way."""
    if width == 1:
        return gradient
    bell = np.exp(-(np.linspace(-3, 3, width) ** 2) / 2)
    weights = (bell / bell.sum()).tolist()
    for axis in (0, 1):
        side = gradient.shape[axis]
        padded = jnp.pad(gradient, [(width // 2 * (other == axis),) * 2 for other in range(3)])
        shifts = (
            lax.slice_in_dim(padded, shift, shift + side, axis=axis) for shift in range(width)
        )
        gradient = reduce(jnp.add, map(jnp.multiply, weights, shifts))
    return gradient


def unit_mean_magnitude(gradient: Array) -> Array:
    # Only an exact zero is guarded: a saturated cross-entropy gives gradients far below any
    # epsilon, and they must count in full.
    total = jnp.abs(gradient).sum()
    return gradient / jnp.where(total == 0, 1, total) * gradient.size
