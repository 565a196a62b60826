"""A convolution and its input gradient, each as matrix products."""

from collections.abc import Callable
from functools import partial
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from su_jax.models import xla
from su_jax.models.cpu.maps import Pair, Shape, bits, interleave, multiply, pad, total, window_taps
from su_jax.models.cpu.winograd import Winograd
from su_jax.pytree import Pytree, static

# With fewer, Winograd's transforms cost more than the multiplications that they save.
_WINOGRAD_CHANNELS = 32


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
        padded = pad(bits(x.astype(dtype)), (early, columns))
        patches = jnp.concatenate(window_taps(padded, self.stacked, self.stride), axis=-1)
        y = multiply(patches.view(dtype), self.matrix)
        shifted = window_taps(pad(y, (late, 0)), self.summed)
        depth = y.shape[-1] // len(shifted)
        return total([tap[..., i * depth : (i + 1) * depth] for i, tap in enumerate(shifted)])


def _fastest(
    kernel: Array, stride: int, padding: Pair, dtype: np.dtype
) -> Callable[[Array], Array]:
    if kernel.shape[:2] == (3, 3) and stride == 1 and min(kernel.shape[2:]) >= _WINOGRAD_CHANNELS:
        return Winograd.of(kernel, padding, dtype)
    return _Product.of(kernel.astype(dtype), stride, padding)


class Convolution(Pytree):
    """A convolution with float32 output, whose input gradient is a second convolution."""

    forward: Callable[[Array], Array]
    backward: Callable[[Array], Array]
    stride: int = static()
    padding: Pair = static()

    @classmethod
    def of(cls, kernel: Array, stride: int, padding: Pair, dtype: np.dtype) -> Self:
        height, width, inputs, outputs = kernel.shape
        forward: Callable[[Array], Array]
        if inputs <= 3:  # stacking three channels at a time costs more than bfloat16 saves
            forward = xla.Convolution(kernel, stride, padding)
        else:
            forward = _fastest(kernel, stride, padding, dtype)
        # At stride 2, the input's four phases (even or odd row and column) each meet their own
        # quarter of the kernel. The backward pass computes them side by side, as channels.
        phases = min(stride, height)
        whole = jnp.pad(kernel, [(0, -height % phases), (0, -width % phases), (0, 0), (0, 0)])
        rows, columns = whole.shape[0] // phases, whole.shape[1] // phases
        phased = whole.reshape(rows, phases, columns, phases, inputs, outputs)
        flipped = phased[::-1, :, ::-1].transpose(0, 2, 5, 1, 3, 4)
        flipped = flipped.reshape(rows, columns, outputs, -1)
        if stride == 1:
            reach, padding = (rows - 1 - padding[0], columns - 1 - padding[1]), (0, 0)
        else:
            reach = (rows - 1, columns - 1)
        return cls(forward, _fastest(flipped, 1, reach, dtype), stride, padding)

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
    phases = bits(convolution.backward(gradient).astype(dtype))
    return None, interleave(phases, convolution.stride, convolution.padding, shape).view(dtype)


_convolve.defvjp(_convolve_forward, _convolve_backward)
