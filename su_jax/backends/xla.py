"""XLA's own layers, which every backend starts from, and which a TPU runs as they are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.pytree import Pytree, Shape, static

Layer = Callable[[Array], Array]
Pair = tuple[int, ...]


def precision(dtype: np.dtype) -> str:
    """Keep float32 whole, which GPUs and TPUs do not, unless JAX's own option says otherwise."""
    return (jax.default_matmul_precision.value or "highest") if dtype == jnp.float32 else "default"


class Window(NamedTuple):
    """How a kernel or a pool slides over an NHWC map. Each pair is for rows, then columns."""

    size: Pair
    stride: Pair = (1, 1)
    padding: tuple[Any, ...] = ((0, 0), (0, 0))  # before and after
    dilation: Pair = (1, 1)
    groups: int = 1

    def taps(self, x: Array, fill: float = 0) -> list[Array]:
        """The `window_taps` of `x`, once it is padded with `fill`."""
        sides = [(0, 0, 0), *((low, high, 0) for low, high in self.padding), (0, 0, 0)]
        padded = lax.pad(x, jnp.array(fill, x.dtype), sides)
        return window_taps(padded, self.size, self.stride, self.dilation)


def window_taps(
    x: Array, size: Pair, stride: Pair = (1, 1), dilation: Pair = (1, 1)
) -> list[Array]:
    """Return what each position of a window sees as it slides inside `x`, in row-major order."""
    *leading, height, width, channels = x.shape
    down, across = ((side - 1) * gap for side, gap in zip(size, dilation, strict=True))
    return [
        lax.slice(
            x,
            (*[0] * len(leading), row, column, 0),
            (*leading, height - down + row, width - across + column, channels),
            (*[1] * len(leading), *stride, 1),
        )
        for row in range(0, down + 1, dilation[0])
        for column in range(0, across + 1, dilation[1])
    ]


class Convolution(Pytree):
    kernel: Array
    window: Window = static()

    def __call__(self, x: Array) -> Array:
        return lax.conv_general_dilated(
            x.astype(self.kernel.dtype),
            self.kernel,
            self.window.stride,
            self.window.padding,
            rhs_dilation=self.window.dilation,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=self.window.groups,
            precision=precision(self.kernel.dtype),
        )


class Dense(Pytree):
    kernel: Array
    output: np.dtype = static()

    def __call__(self, x: Array) -> Array:
        dtype = self.kernel.dtype
        return jnp.dot(
            x.astype(dtype),
            self.kernel,
            precision=precision(dtype),
            preferred_element_type=self.output,
        )


class Pool(Pytree):
    """The largest value in each window, or their sum."""

    is_max: bool = static()
    window: Window = static()

    def __call__(self, x: Array) -> Array:
        size, stride, padding, *_ = self.window
        start, combine = (-np.inf, lax.max) if self.is_max else (0.0, lax.add)
        sides = [(0, 0), *padding, (0, 0)]
        return lax.reduce_window(x, start, combine, (1, *size, 1), (1, *stride, 1), sides)


class Relu(Pytree):
    def __call__(self, x: Array) -> Array:
        return jax.nn.relu(x)


class Chain(Pytree):
    layers: tuple[Layer, ...]

    def __call__(self, x: Array) -> Array:
        return reduce(lambda y, layer: layer(y), self.layers, x)


@dataclass(frozen=True)
class Backend:
    """Makes layers that compute in `dtype`, and that need no gradient for their weights."""

    dtype: np.dtype

    def convolution(self, kernel: Array, window: Window, shape: Shape) -> Layer:
        """Arrange a float32 HWIO kernel for inputs of about `shape`."""
        return Convolution(kernel.astype(self.dtype), window)

    def dense(self, kernel: Array, is_one_row: bool) -> Layer:
        """With one row for each image, the output may be the logits, so it is float32."""
        return Dense(kernel.astype(self.dtype), np.dtype(np.float32) if is_one_row else self.dtype)

    def pool(self, is_max: bool, window: Window) -> Layer:
        return Pool(is_max, window)

    def rectified_pool(self, window: Window) -> Layer:
        """A ReLU and a max-pool. They commute, and the pooled map is the smaller."""
        return Chain((self.pool(True, window), self.relu()))

    def join(self, earlier: Array, newest: Array, *pieces: Array) -> Array:
        """Add channels to a map that is itself the concatenation of `pieces`, as in a DenseNet."""
        return jnp.concatenate([earlier, newest], axis=-1)

    def relu(self) -> Layer:
        return Relu()

    def kept(self, x: Array) -> Array:
        """Return `x` as it would be held in memory."""
        return x

    def product(self, multiply: Callable[..., Array], *factors: Array, is_of_maps: bool) -> Array:
        """Run a product that is no layer: of two maps, as in attention, or such as a resizing."""
        dtype = self.dtype if is_of_maps else np.dtype(np.float32)
        return multiply(
            *(factor.astype(dtype) for factor in factors),
            precision=(lax.Precision(precision(dtype)),) * 2,
            preferred_element_type=self._product_type(dtype),
        )

    def _product_type(self, dtype: np.dtype) -> np.dtype:
        return dtype
