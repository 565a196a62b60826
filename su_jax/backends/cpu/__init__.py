"""Convolution, pooling and ReLU, arranged for XLA's CPU backend.

Inside a loop, XLA runs their derived gradients on slow generic code, and its convolution gains
nothing from bfloat16. Its matrix product is fast either way, so here a convolution and its input
gradient are each made of products between cheap shifts, and pooling uses no scatter. Maps
pass between the layers as float32, and a narrower type is only for what is stored and multiplied.
"""

import numpy as np
from jax import Array

from su_jax.backends import xla
from su_jax.backends.cpu import convolution, grouped, pooling, relu
from su_jax.backends.xla import Backend, Layer, Window
from su_jax.pytree import Shape

_FLOAT32 = np.dtype(np.float32)
_WIDEST_POOL = 3  # each of its taps becomes code


class Cpu(Backend):
    def convolution(self, kernel: Array, window: Window, shape: Shape) -> Layer:
        if window.groups > 1 or window.dilation != (1, 1) or len(set(window.stride)) > 1:
            return grouped.arrange(kernel, window)
        return convolution.arrange(kernel, window, self._factor_type(kernel), shape)

    def dense(self, kernel: Array, is_one_row: bool) -> Layer:
        # With so few rows, XLA's bfloat16 product is up to ten times slower.
        dtype = _FLOAT32 if is_one_row else self._factor_type(kernel)
        return convolution.arrange_dense(kernel, dtype)

    def pool(self, is_max: bool, window: Window) -> Layer:
        is_square = len(set(window.size)) == len(set(window.stride)) == 1
        is_small = is_square and window.size[0] <= _WIDEST_POOL
        return (pooling.Pool if is_small else xla.Pool)(is_max, window)

    def relu(self) -> Layer:
        return relu.Relu(self.dtype)

    def kept(self, x: Array) -> Array:
        return relu.kept(self.dtype, x)

    def _product_type(self, dtype: np.dtype) -> np.dtype:
        return _FLOAT32

    def _factor_type(self, kernel: Array) -> np.dtype:
        return self.dtype


class CpuInt8(Cpu):
    """Its layers multiply in 8 bits, apart from one that reads colours. The rest is in `dtype`."""

    def _factor_type(self, kernel: Array) -> np.dtype:
        return self.dtype if kernel.shape[-2] <= convolution.COLOURS else np.dtype(np.int8)
