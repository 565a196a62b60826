"""Cheap ways to multiply, shift, pad and weave NHWC maps."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.models import xla

Pair = tuple[int, int]
Shape = tuple[int, ...]


def multiply(x: Array, matrix: Array) -> Array:
    """Multiply in the matrix's type. Only a float32 result takes XLA's fast bfloat16 path."""
    return jnp.dot(
        x.astype(matrix.dtype),
        matrix,
        precision=xla.precision(matrix.dtype),
        preferred_element_type=jnp.float32,
    )


def interleave(phases: Array, stride: int, padding: Pair, shape: Shape) -> Array:
    """Weave a padded map's phases, which lie side by side as channels, into a map of `shape`."""
    batch, rows, columns, depth = phases.shape
    if depth == shape[-1]:  # one phase only: any others are zero
        x, gap = phases, stride - 1
    else:
        x, gap = phases.reshape(batch, rows, columns, stride, -1).swapaxes(2, 3), 0
        x = x.reshape(batch, rows * stride, columns * stride, -1)
    trim = [
        (-side, wanted + side - length - gap * (length - 1), gap)
        for side, wanted, length in zip(padding, shape[1:3], x.shape[1:3], strict=True)
    ]
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *trim, (0, 0, 0)])


def window_taps(x: Array, size: Pair, stride: int = 1) -> list[Array]:
    """Return what each position of a sliding window sees, in row-major order."""
    batch, height, width, channels = x.shape
    return [
        lax.slice(
            x,
            (0, row, column, 0),
            (batch, height - size[0] + row + 1, width - size[1] + column + 1, channels),
            (1, stride, stride, 1),
        )
        for row, column in np.ndindex(size)
    ]


def pad(x: Array, padding: Pair, value: float = 0) -> Array:
    sides = [(side, side, 0) for side in (0, *padding, 0)]
    return lax.pad(x, jnp.array(value, x.dtype), sides)


def total(terms: Sequence[Array]) -> Array:
    return reduce(jnp.add, (term.astype(jnp.float32) for term in terms))


def bits(x: Array) -> Array:
    """XLA widens bfloat16 to float32 even to move it, but leaves integers alone."""
    return x.view(jnp.int16) if x.dtype == jnp.bfloat16 else x
