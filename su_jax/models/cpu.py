"""Convolution and pooling, arranged for XLA's CPU backend.

Inside a loop, XLA runs their derived gradients on slow generic code, and its convolution gains
nothing from bfloat16. Its matrix product is fast either way, so here a convolution and its input
gradient are each one product between cheap shifts, and pooling uses no scatter.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.models import xla
from su_jax.pytree import Pytree, static

Pair = tuple[int, int]
Shape = tuple[int, ...]


class _Product(Pytree):
    """A convolution as: stack some of the taps, multiply once, then add up the other taps."""

    matrix: Array
    stacked: Pair = static()
    summed: Pair = static()
    stride: int = static()
    padding: Pair = static()

    @classmethod
    def of(cls, kernel: Array, stride: int, padding: Pair) -> Self:
        height, width, inputs, outputs = kernel.shape
        if stride > 1:
            return cls(kernel.reshape(-1, outputs), (height, width), (1, 1), stride, padding)
        # Stacking the columns and summing the rows moves 3 + 3 copies of a map instead of 9.
        matrix = kernel.transpose(1, 2, 0, 3).reshape(width * inputs, height * outputs)
        return cls(matrix, (1, width), (height, 1), stride, padding)

    def __call__(self, x: Array) -> Array:
        dtype = self.matrix.dtype
        rows, columns = self.padding
        # Rows that are summed can be padded after the product, which then has fewer of them.
        early, late = (0, rows) if self.summed[0] > 1 else (rows, 0)
        padded = _pad(_bits(x.astype(dtype)), (early, columns))
        patches = jnp.concatenate(_taps(padded, self.stacked, self.stride), axis=-1).view(dtype)
        y = jnp.dot(
            patches, self.matrix, precision=xla.precision(dtype), preferred_element_type=jnp.float32
        )
        shifted = _taps(_pad(y, (late, 0)), self.summed)
        depth = y.shape[-1] // len(shifted)
        return _total([tap[..., i * depth : (i + 1) * depth] for i, tap in enumerate(shifted)])


class Convolution(Pytree):
    """A convolution with float32 output, whose input gradient is a second convolution."""

    forward: Callable[[Array], Array]
    backward: _Product
    stride: int = static()
    padding: Pair = static()

    @classmethod
    def of(cls, kernel: Array, stride: int, padding: Pair, dtype: np.dtype) -> Self:
        height, width, inputs, outputs = kernel.shape
        forward: Callable[[Array], Array]
        if inputs <= 3:  # stacking three channels at a time costs more than bfloat16 saves
            forward = xla.Convolution(kernel, stride, padding)
        else:
            forward = _Product.of(kernel.astype(dtype), stride, padding)
        # At stride 2, the input's four phases (even or odd row and column) each meet their own
        # quarter of the kernel. The backward pass computes them side by side, as channels.
        phases = min(stride, height)
        whole = jnp.pad(kernel, [(0, -height % phases), (0, -width % phases), (0, 0), (0, 0)])
        rows, columns = whole.shape[0] // phases, whole.shape[1] // phases
        phased = whole.reshape(rows, phases, columns, phases, inputs, outputs)
        flipped = phased[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4).astype(dtype)
        flipped = flipped.reshape(rows, columns, outputs, -1)
        if stride == 1:
            reach, padding = (rows - 1 - padding[0], columns - 1 - padding[1]), (0, 0)
        else:
            reach = (rows - 1, columns - 1)
        return cls(forward, _Product.of(flipped, 1, reach), stride, padding)

    def __call__(self, x: Array) -> Array:
        return _convolve(x.shape, x.dtype, self, x)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _convolve(shape: Shape, dtype: np.dtype, convolution: Convolution, x: Array) -> Array:
    return convolution.forward(x)


def _convolve_forward(
    shape: Shape, dtype: np.dtype, convolution: Convolution, x: Array
) -> tuple[Array, Convolution]:
    return convolution.forward(x), convolution


def _convolve_backward(
    shape: Shape, dtype: np.dtype, convolution: Convolution, gradient: Array
) -> tuple[None, Array]:
    phases = _bits(convolution.backward(gradient).astype(dtype))
    return None, _interleave(phases, convolution.stride, convolution.padding, shape).view(dtype)


_convolve.defvjp(_convolve_forward, _convolve_backward)


class Pool(xla.Pool):
    def __call__(self, x: Array) -> Array:
        return _pool(self, x.shape, x)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _pool(pool: Pool, shape: Shape, x: Array) -> Array:
    return _pool_forward(pool, shape, x)[0]


def _pool_forward(pool: Pool, shape: Shape, x: Array) -> tuple[Array, Array | None]:
    """Return the pooled map and, for a max, which tap won each window."""
    padded = _pad(x, (pool.padding, pool.padding), -np.inf if pool.is_max else 0)
    taps = _taps(padded, (pool.size, pool.size), pool.stride)
    if not pool.is_max:
        return (_total(taps) / len(taps)).astype(x.dtype), None
    best, winner = taps[0], jnp.zeros(taps[0].shape, jnp.int8)
    for index, tap in enumerate(taps[1:], start=1):
        winner = jnp.where(tap > best, index, winner)  # a tie goes to the first, as in PyTorch
        best = jnp.maximum(best, tap)
    return best, winner


def _pool_backward(pool: Pool, shape: Shape, winner: Array | None, gradient: Array) -> tuple[Array]:
    size, stride, dtype = pool.size, pool.stride, gradient.dtype
    reach = (size - 1) // stride

    def shifts(x: Array) -> list[Array]:
        return _taps(_pad(x, (reach, reach)), (reach + 1, reach + 1))[::-1]

    gradients = shifts(_bits(gradient))
    winners = None if winner is None else shifts(winner)

    def share(row: int, column: int) -> Array:
        shift = row // stride * (reach + 1) + column // stride
        if winners is None:
            return gradients[shift].view(dtype).astype(jnp.float32) / size**2
        return jnp.where(winners[shift] == row * size + column, gradients[shift], 0).view(dtype)

    def phase(row: int, column: int) -> Array:
        taps = product(range(row, size, stride), range(column, size, stride))
        return _bits(_total([share(*tap) for tap in taps]).astype(dtype))

    phases = jnp.concatenate([phase(*start) for start in np.ndindex(stride, stride)], axis=-1)
    return (_interleave(phases, stride, (pool.padding, pool.padding), shape).view(dtype),)


_pool.defvjp(_pool_forward, _pool_backward)


def _interleave(phases: Array, stride: int, padding: Pair, shape: Shape) -> Array:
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


def _taps(x: Array, size: Pair, stride: int = 1) -> list[Array]:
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


def _pad(x: Array, padding: Pair, value: float = 0) -> Array:
    sides = [(side, side, 0) for side in (0, *padding, 0)]
    return lax.pad(x, jnp.array(value, x.dtype), sides)


def _total(terms: Sequence[Array]) -> Array:
    return reduce(jnp.add, (term.astype(jnp.float32) for term in terms))


def _bits(x: Array) -> Array:
    """XLA widens bfloat16 to float32 even to move it, but leaves integers alone."""
    return x.view(jnp.int16) if x.dtype == jnp.bfloat16 else x
