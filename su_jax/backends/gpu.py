"""Layers written so that XLA and cuDNN can fuse them, because a GPU's time goes to memory."""

import math
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.backends.xla import Backend, Layer, Window
from su_jax.pytree import Pytree, Shape, static

_MOST_TAPS = 9  # each becomes code
_NO_WINNER = -1


class Gpu(Backend):
    def pool(self, is_max: bool, window: Window) -> Layer:
        if math.prod(window.size) > _MOST_TAPS:
            return super().pool(is_max, window)
        return _MaxPool(window, False) if is_max else _SumPool(window)

    def rectified_pool(self, window: Window) -> Layer:
        is_small = math.prod(window.size) <= _MOST_TAPS
        return _MaxPool(window, True) if is_small else super().rectified_pool(window)

    def relu(self) -> Layer:
        return _Relu()

    def join(self, earlier: Array, newest: Array, *pieces: Array) -> Array:
        return _join(earlier.shape[-1], earlier, newest, lax.stop_gradient((*pieces, newest)))


class _Relu(Pytree):
    def __call__(self, x: Array) -> Array:
        return _relu(x)


@jax.custom_jvp
def _relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


@_relu.defjvp
def _relu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # A mask of y > 0 would become x > 0, and a convolution with two readers takes no ReLU. A
    # product with any comparison would become a select, which cuDNN's fusions do not take.
    y = _relu(*primals)
    return y, tangents[0] * jnp.minimum(y * jnp.finfo(y.dtype).max, 1)


class _SumPool(Pytree):
    """As shifts, which fuse with their neighbours where a window's reduction does not."""

    window: Window = static()

    def __call__(self, x: Array) -> Array:
        return reduce(jnp.add, self.window.taps(x.astype(jnp.float32))).astype(x.dtype)


class _MaxPool(Pytree):
    """It notes which tap won each window, where XLA's gradient searches again and scatters."""

    window: Window = static()
    rectifies: bool = static()  # as a tap of zero that no gradient goes to

    def __call__(self, x: Array) -> Array:
        return _max_pool(self, x.shape, x)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _max_pool(pool: _MaxPool, shape: Shape, x: Array) -> Array:
    return _max_pool_forward(pool, shape, x)[0]


def _max_pool_forward(pool: _MaxPool, shape: Shape, x: Array) -> tuple[Array, Array]:
    best, winner = jnp.array(0 if pool.rectifies else -np.inf, x.dtype), jnp.int8(_NO_WINNER)
    for index, tap in enumerate(pool.window.taps(x, -np.inf)):
        winner = jnp.where(tap > best, index, winner)  # a tie goes to the first, as in PyTorch
        best = jnp.maximum(tap, best)
    return best, winner


def _max_pool_backward(
    pool: _MaxPool, shape: Shape, winner: Array, gradient: Array
) -> tuple[Array]:
    taps, pull_back = jax.vjp(pool.window.taps, jnp.zeros(shape, gradient.dtype))
    return pull_back([jnp.where(winner == tap, gradient, 0) for tap in range(len(taps))])


_max_pool.defvjp(_max_pool_forward, _max_pool_backward)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _join(width: int, earlier: Array, newest: Array, pieces: tuple[Array, ...]) -> Array:
    """From the pieces, so that the join is never written, and fuses into each of its readers."""
    return jnp.concatenate(pieces, axis=-1)


def _split(width: int, _: None, gradient: Array) -> tuple[Array | None, ...]:
    # Written once, or each piece's gradient would be summed afresh from all the later layers.
    return *jnp.split(lax.optimization_barrier(gradient), [width], axis=-1), None


_join.defvjp(lambda width, *maps: (_join(width, *maps), None), _split)
