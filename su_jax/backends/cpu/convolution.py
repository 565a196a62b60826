"""A convolution and its input gradient, each as matrix products."""

import math
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from su_jax.backends import xla
from su_jax.backends.cpu import int8
from su_jax.backends.cpu.maps import bits, multiply, overlap_add, pad, stacked_taps, stored, total
from su_jax.backends.cpu.winograd import Winograd
from su_jax.backends.gradients import Flipped, WithGradient
from su_jax.backends.xla import Layer, Pair, Window, window_taps
from su_jax.pytree import Pytree, Shape, static

COLOURS = 3  # too few channels to fill a vector register
# With fewer, Winograd's transforms cost more than the multiplications that they save.
_WINOGRAD_CHANNELS = 32
_LARGE_TILES = {1: 1, 3: 4, 5: 4, 7: 3}  # by the kernel's side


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
        padded = pad(bits(x.astype(dtype)), (early, columns), (early, columns))
        taps = stacked_taps(padded, self.stacked, (self.stride, self.stride))
        y = multiply(taps.view(dtype), self.matrix)
        shifted = window_taps(pad(y, (late, 0), (late, 0)), self.summed)
        depth = y.shape[-1] // len(shifted)
        return total([tap[..., i * depth : (i + 1) * depth] for i, tap in enumerate(shifted)])


def _fastest(kernel: Array, stride: int, padding: Pair, dtype: np.dtype, shape: Shape) -> Layer:
    height, width, *channels = kernel.shape
    has_tiles = stride == 1 and height * width > 1 and {height, width} <= _LARGE_TILES.keys()
    if has_tiles and min(channels) >= _WINOGRAD_CHANNELS:
        # Large tiles amplify rounding, which bfloat16 cannot afford. They also have more weights,
        # and on a small map, reading those takes longer than the multiplications.
        is_small = math.prod(shape[:3]) < 2 * min(channels)
        if height == width == 3 and (is_small or dtype != jnp.float32):
            return Winograd.of(kernel, (2, 2), padding, dtype)
        if dtype == jnp.float32:
            return Winograd.of(kernel, (_LARGE_TILES[height], _LARGE_TILES[width]), padding, dtype)
    return _Product.of(kernel.astype(dtype), stride, padding)


class _Shares(Pytree):
    """The input gradient as: one product for every tap's share, then adding those up."""

    multiply: Layer  # from outputs to taps x inputs
    size: Pair = static()
    stride: int = static()
    padding: Pair = static()

    def __call__(self, gradient: Array, shape: Shape) -> Array:
        x = self.multiply(gradient)
        for axis, side, padding in zip((1, 2), self.size, self.padding, strict=True):
            taps = jnp.split(stored(x) if side > 1 else x, side, axis=-1)
            x = overlap_add(taps, axis, self.stride, padding, shape[axis])
        # Fused with the sum over an image's branches, this becomes scalar code.
        return stored(x) if shape[3] <= COLOURS else x


class _Padded(Pytree):
    """Pads what the forms above cannot: the two sides unalike, or wider than the kernel reaches."""

    convolve: Layer
    sides: tuple[Pair, ...] = static()

    def __call__(self, x: Array) -> Array:
        return self.convolve(pad(x, *np.transpose(self.sides)))


class _Dense(Pytree):
    matrix: Array

    def __call__(self, x: Array, shape: Shape = ()) -> Array:
        return multiply(x, self.matrix, "...c,ck->...k")


def arrange(kernel: Array, window: Window, dtype: np.dtype, shape: Shape) -> Layer:
    """Make a convolution with float32 output, for inputs of about `shape`."""
    padding, after = zip(*window.padding, strict=True)
    if padding != after or not all(0 <= p < k for p, k in zip(padding, window.size, strict=True)):
        unpadded = Window(window.size, window.stride)
        return _Padded(arrange(kernel, unpadded, dtype, shape), window.padding)

    def fastest(kernel: Array, window: Window) -> Layer:
        if dtype == jnp.int8:
            return int8.Product.of(kernel, window)
        padding = (window.padding[0][0], window.padding[1][0])
        return _fastest(kernel, window.stride[0], padding, dtype, shape)

    # Stacking three channels at a time costs more than bfloat16 saves.
    has_colours = kernel.shape[2] <= COLOURS
    forward = xla.Convolution(kernel, window) if has_colours else fastest(kernel, window)
    if window.stride[0] == 1 and not has_colours:
        return WithGradient(forward, Flipped.of(kernel, window, fastest))
    matrix = _dense(kernel.reshape(-1, kernel.shape[3]).T, dtype)
    return WithGradient(forward, _Shares(matrix, window.size, window.stride[0], padding))


def arrange_dense(kernel: Array, dtype: np.dtype) -> Layer:
    return WithGradient(_dense(kernel, dtype), _dense(kernel.T, dtype))


def _dense(kernel: Array, dtype: np.dtype) -> _Dense | int8.Product:
    return int8.Product.of(kernel) if dtype == jnp.int8 else _Dense(kernel.astype(dtype))
