"""Winograd's F(2 x 2, 3 x 3) convolution (Lavin and Gray 2016).

It gets each 2 x 2 tile of the output from a 4 x 4 tile of the input, with 16 multiplications for
each pair of channels where the direct way takes 36.
"""

from collections.abc import Callable, Sequence
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.models.cpu.maps import Pair, bits, multiply, window_taps
from su_jax.pytree import Pytree, static

Terms = Sequence[Array]

_FOR_KERNEL_ROWS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_FOR_KERNELS = np.kron(_FOR_KERNEL_ROWS, _FOR_KERNEL_ROWS)


def _for_inputs(a: Array, b: Array, c: Array, d: Array) -> Terms:
    return a - c, b + c, c - b, b - d


def _for_outputs(a: Array, b: Array, c: Array, d: Array) -> Terms:
    return a + b + c, b - c - d


class Winograd(Pytree):
    matrices: tuple[Array, ...]  # 16 of [inputs, outputs]
    padding: Pair = static()

    @classmethod
    def of(cls, kernel: Array, padding: Pair, dtype: np.dtype) -> Self:
        spread = jnp.dot(_FOR_KERNELS, kernel.reshape(9, -1), precision="highest")
        return cls(jnp.unstack(spread.reshape(16, *kernel.shape[2:]).astype(dtype)), padding)

    def __call__(self, x: Array) -> Array:
        dtype = self.matrices[0].dtype
        (batch, height, width, _), (rows, columns) = x.shape, self.padding
        x = bits(x.astype(dtype))
        # An odd side gets one more row or column, to fill its last tile.
        sides = [(rows, rows + height % 2, 0), (columns, columns + width % 2, 0)]
        padded = lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *sides, (0, 0, 0)])
        taps = [tap.view(dtype).astype(jnp.float32) for tap in window_taps(padded, (4, 4), 2)]
        products = map(multiply, _along_both_axes(_for_inputs, taps), self.matrices)
        corners = _along_both_axes(_for_outputs, list(products))
        tiles = jnp.stack([jnp.stack(corners[:2], axis=3), jnp.stack(corners[2:], axis=3)], axis=2)
        y = tiles.reshape(batch, 2 * tiles.shape[1], 2 * tiles.shape[3], -1)
        return y[:, : height + 2 * rows - 2, : width + 2 * columns - 2]


def _along_both_axes(transform: Callable[..., Terms], tile: Terms) -> Terms:
    """Transform the rows and then the columns of a 4 x 4 tile. Tiles are in row-major order."""
    rows = [transform(*tile[start : start + 4]) for start in range(0, 16, 4)]
    columns = map(transform, *rows)
    return [term for row in zip(*columns, strict=True) for term in row]
