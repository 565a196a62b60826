"""Layers that multiply 8-bit integers, which VNNI does at three times the rate of float32.

Weights have a scale for each output channel. A map or its gradient gets its scales as it arrives,
so no calibration is needed, and no image depends on its batch.
"""

from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.backends.cpu.maps import pad, stacked_taps, stored
from su_jax.backends.xla import Pair, Window
from su_jax.pytree import Pytree, Shape, static

# From about this many weights on, which fill a core's cache, XLA's product beats its convolution.
_LARGE_KERNEL = 2**20
_LARGEST = 127
_TINY = 1e-35  # stands in for the magnitude of a map of zeros


class Product(Pytree):
    """A convolution, or without a `window`, a dense layer. Its output is float32."""

    levels: Array
    scales: Array
    window: Window | None = static()

    @classmethod
    def of(cls, kernel: Array, window: Window | None = None) -> Self:
        levels, scales = quantised(kernel, tuple(range(kernel.ndim - 1)))
        if window and levels.size >= _LARGE_KERNEL:
            levels = lax.collapse(levels, 0, 3).T
        return cls(levels, scales.ravel(), window)

    @jax.jit  # so that layers of one shape are traced once
    def __call__(self, x: Array, shape: Shape = ()) -> Array:
        window = self.window
        # Where no pixels are summed, each has its own scale. One for a whole map is far coarser.
        is_pointwise = window is None or window.size == (1, 1)
        if window and is_pointwise:
            x, window = window.taps(x)[0], Window((1, 1))
        levels, scales = quantised(x, (-1,) if is_pointwise else (1, 2, 3))
        if window is None:
            sums = jnp.dot(levels, self.levels, preferred_element_type=jnp.int32)
        else:
            sums = _convolve(levels, self.levels, window)
        return sums.astype(jnp.float32) * scales * self.scales


def _convolve(x: Array, kernel: Array, window: Window) -> Array:
    """`kernel` is HWIO, or a matrix with a row for each output."""
    if np.any(window.padding):  # jax 0.11 cannot compile a convolution that pads widely
        x = stored(pad(x, *np.transpose(window.padding)))
    if kernel.ndim == 2:
        taps = stacked_taps(x, window.size, window.stride)
        rows = stored(lax.collapse(taps, 0, 3))
        sums = jnp.einsum("mk,nk->mn", rows, kernel, preferred_element_type=jnp.int32)
        return sums.reshape(*taps.shape[:3], -1)
    return lax.conv_general_dilated(
        x,
        kernel,
        window.stride,
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        preferred_element_type=jnp.int32,
    )


def quantised(x: Array, axes: Pair) -> tuple[Array, Array]:
    """Return int8 levels, and the scale that they share along `axes`."""
    x = x.astype(jnp.float32)
    largest = jnp.abs(x).max(axes, keepdims=True)
    levels = jnp.round(x * (_LARGEST / jnp.maximum(largest, _TINY)))
    return levels.astype(jnp.int8), largest / _LARGEST
