"""Cheap ways to multiply, shift, pad and weave NHWC maps."""

from collections.abc import Iterable, Sequence
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.backends import xla


def stored(x: Array) -> Array:
    """Have `x` written once, where XLA would compute it afresh for each of its readers."""
    return lax.optimization_barrier(x)


def multiply(x: Array, matrix: Array, subscripts: str = "nhwc,ck->nhwk") -> Array:
    """Multiply in the matrix's type. Only a float32 result takes XLA's fast bfloat16 path."""
    return jnp.einsum(
        subscripts,
        x.astype(matrix.dtype),
        matrix,
        precision=xla.precision(matrix.dtype),
        preferred_element_type=jnp.float32,
    )


def stacked_taps(x: Array, size: xla.Pair, stride: xla.Pair) -> Array:
    """Put all that a window sees along the channels, in the order of an HWIO kernel."""
    taps = xla.window_taps(x, size, stride)
    # XLA fuses stacks of a few, but not a concatenation of channels.
    lines = [jnp.stack(taps[i : i + size[1]], axis=3) for i in range(0, len(taps), size[1])]
    return lax.collapse(jnp.stack(lines, axis=3), 3)


def overlap_add(taps: Sequence[Array], axis: int, stride: int, padding: int, length: int) -> Array:
    """Add a window's taps where they came from, along an axis of `length` that had `padding`."""

    def pad_axis(x: Array, before: int, after: int) -> Array:
        along = np.arange(1, 3) == axis
        return pad(x, before * along, after * along)

    reach = (len(taps) - 1) // stride
    shifted = [pad_axis(tap, i // stride, reach - i // stride) for i, tap in enumerate(taps)]
    # Each phase of the axis (even or odd, at stride 2) has taps of its own, if any.
    phases = np.arange(stride).reshape(-1, *[1] * (3 - axis))
    x = jnp.zeros((), jnp.float32)
    for phase in range(min(stride, len(taps))):
        x = jnp.where(phases == phase, jnp.expand_dims(total(shifted[phase::stride]), axis + 1), x)
    x = lax.collapse(x, axis, axis + 2)
    return pad_axis(x, -padding, length + padding - x.shape[axis])


def pad(x: Array, before: Iterable[int], after: Iterable[int], value: float = 0) -> Array:
    """Add so many rows and columns. A negative number takes them away."""
    sides = [(low, high, 0) for low, high in zip((0, *before, 0), (0, *after, 0), strict=True)]
    return lax.pad(x, jnp.array(value, x.dtype), sides)


def total(terms: Sequence[Array]) -> Array:
    return reduce(jnp.add, (term.astype(jnp.float32) for term in terms))


def narrowed(x: Array, dtype: np.dtype) -> Array:
    """Round float32 to `dtype`, with ties away from zero. XLA's way takes twice as long."""
    if dtype != jnp.bfloat16:
        return x
    return ((x.view(jnp.int32) + 0x8000) >> 16).astype(jnp.int16).view(dtype)


def bits(x: Array) -> Array:
    """XLA widens bfloat16 to float32 even to move it, but leaves integers alone."""
    return x.view(jnp.int16) if x.dtype == jnp.bfloat16 else x
