"""How `strong-v2` edits activations, so that the gradient depends less on the surrogate."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from su_jax.parts.backward import with_ramp
from su_jax.parts.base import require_within
from su_jax.parts.edits import Edit, Visit, with_gradient_of
from su_jax.sites import Site

_LAST_EARLY_STAGE = 2
_MOST_MEAN_OUTPUTS = 4


class RampedRelu(Edit):
    """`SoftGradient` for ReLUs alone, with widths in deviations of the layer's input."""

    width: float = 1.6
    early_width: float = 0.64  # in stages 1 and 2
    decay: float = 0.87  # of the slope, inside a residual branch
    kinds = ("activation",)

    def check(self) -> None:
        require_within("The ramp's width", self.width, 0, 1e6)
        require_within("The early ramps' width", self.early_width, 0, 1e6)
        require_within("The slope's decay", self.decay, 0, 1)

    def matches(self, site: Site) -> bool:
        return site.variant == "relu"

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        site, values = visit.site, x.astype(jnp.float32)
        deviation = jnp.sqrt(jnp.maximum(jnp.square(values).mean() - values.mean() ** 2, 0))
        # Where most units lie far below zero, a ramp that reached them would drown the live ones.
        spread = jnp.minimum(deviation, _MOST_MEAN_OUTPUTS * jnp.maximum(values, 0).mean())
        width = self.early_width if site.stage <= _LAST_EARLY_STAGE else self.width
        return with_ramp(layer, x, width * spread, self.decay if site.is_in_branch else 1)


class DampedActivation(Edit):
    """Damp the gradient of GELU and its kin in residual branches, such as a transformer's MLPs."""

    decay: float = 0.6
    kinds = ("activation",)

    def check(self) -> None:
        require_within("The slope's decay", self.decay, 0, 1)

    def matches(self, site: Site) -> bool:
        return site.variant == "other" and site.is_in_branch

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        return layer(with_gradient_of(x, self.decay * x))
