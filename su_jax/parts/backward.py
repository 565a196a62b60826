"""Edits of the backward pass. By default, the surrogate's outputs stay as they are."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from su_jax.parts.base import require_within
from su_jax.parts.edits import Edit, Visit, with_gradient_of, with_slope
from su_jax.pytree import static
from su_jax.sites import Site


class SoftGradient(Edit):
    """Let each activation's slope rise evenly from 0 to 1, instead of jumping at zero.

    Which units are just on or just off is particular to one network and one view, so a gradient
    that depends less on it transfers better. The ramp reaches `width` times the layer's mean
    magnitude to each side. ConBP and BPA are its published relatives.
    """

    width: float = 2.0
    kinds = ("activation",)

    def check(self) -> None:
        require_within("The soft gradient's width", self.width, 0, 1e6)

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        return with_ramp(layer, x, self.width * jnp.abs(x).mean(dtype=jnp.float32))


def with_ramp(layer: Any, x: Array, width: Array, top: float = 1) -> Array:
    """Give an activation a slope that rises from 0 at `-width` to `top` at `width`."""
    slope = top * jnp.clip(0.5 + x * (0.5 / (width + 1e-20)), 0, 1)
    return with_slope(layer, x, slope.astype(x.dtype))


class SkipGradient(Edit):
    """SGM (Wu et al. 2020): damp the gradient through each residual branch with a plain skip."""

    decay: float = 0.2
    dense_decay: float = 0.5  # where the branch is concatenated, as in a DenseNet
    kinds = ("branch",)

    def check(self) -> None:
        require_within("SGM's decay", self.decay, 0, 1)
        require_within("SGM's decay in a DenseNet", self.dense_decay, 0, 1)

    def matches(self, site: Site) -> bool:
        return super().matches(site) and site.variant != "projection"

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        decay = self.decay if visit.site.variant == "sum" else self.dense_decay
        return layer(with_gradient_of(x, decay * x))


class _FromABlockOn(Edit):
    start: tuple[int, int] = static(default=(3, 1))  # a stage and a block: ResNet's layer3[1]

    def matches(self, site: Site) -> bool:
        return super().matches(site) and self.start <= (site.stage, site.block) and site.stage <= 4


class LinearBackward(_FromABlockOn):
    """LinBP (Guo et al. 2020): slope 1 inside late branches, whose gradient keeps its true norm."""

    kinds = ("branch", "activation")

    def matches(self, site: Site) -> bool:
        return super().matches(site) and (site.kind == "branch" or site.is_in_branch)

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        if visit.site.kind == "activation":
            return with_slope(layer, x, 1.0)
        for_direction, for_norm = _fork(x)
        y = layer(for_direction)
        return with_gradient_of(y, y + layer.plain(for_norm))


@jax.custom_vjp
def _fork(x: Array) -> tuple[Array, Array]:
    """Its gradient has the direction of the first copy's, and the norm of the second's."""
    return x, x


def _join_gradients(_: None, gradients: tuple[Array, Array]) -> tuple[Array]:
    own, wanted = (jnp.linalg.norm(g.ravel().astype(jnp.float32)) for g in gradients)
    return (gradients[0] * (wanted / jnp.where(own == 0, 1, own)).astype(gradients[0].dtype),)


_fork.defvjp(lambda x: ((x, x), None), _join_gradients)


class SmoothBackward(_FromABlockOn):
    """BPA (Wang et al. 2023): SiLU's slope for late ReLUs, and a softmax in each max-pool."""

    temperature: float = 10.0
    kinds = ("activation",)

    def check(self) -> None:
        require_within("BPA's temperature", self.temperature, 1e-6, 1e6)

    def matches(self, site: Site) -> bool:
        return site.variant == "max" or (site.variant == "relu" and super().matches(site))

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        if visit.site.kind == "activation":
            return with_gradient_of(layer(lax.stop_gradient(x)), jax.nn.silu(x))
        # The ported stems pool before their ReLU, and the method is defined for the other order.
        taps = layer.window.taps(jax.nn.relu(x) if visit.site.is_rectified else x)
        smooth = jax.nn.logsumexp(self.temperature * jnp.stack(taps), axis=0) / self.temperature
        return with_gradient_of(layer(lax.stop_gradient(x)), smooth)


class AttentionGradient(Edit):
    """Scale the gradient through the attention weights. With 0, this is PNA (Wei et al. 2022)."""

    scale: float = 0.0
    gain: float = 1.0  # of the weights themselves, in the forward pass
    kinds = ("attention",)

    def check(self) -> None:
        require_within("The scale of the attention's gradient", self.scale, 0, 1)
        require_within("The attention's gain", self.gain, 0, 1)

    def apply(self, visit: Visit, layer: Any, x: Array) -> Array:
        return layer(with_gradient_of((self.gain * x).astype(x.dtype), self.scale * x))
