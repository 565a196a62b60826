"""Pooling whose gradient is made of shifts, where XLA's is a scatter."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from su_jax.models import xla
from su_jax.models.cpu.maps import Shape, bits, interleave, pad, total, window_taps


class Pool(xla.Pool):
    def __call__(self, x: Array) -> Array:
        return _pool(self, x.shape, x)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _pool(pool: Pool, shape: Shape, x: Array) -> Array:
    return _pool_forward(pool, shape, x)[0]


def _pool_forward(pool: Pool, shape: Shape, x: Array) -> tuple[Array, Array | None]:
    """Return the pooled map and, for a max, which tap won each window."""
    padded = pad(x, (pool.padding, pool.padding), -np.inf if pool.is_max else 0)
    taps = window_taps(padded, (pool.size, pool.size), pool.stride)
    if not pool.is_max:
        return (total(taps) / len(taps)).astype(x.dtype), None
    # XLA vectorises this only at one width throughout.
    best, winner = taps[0].astype(jnp.float32), jnp.zeros(taps[0].shape, jnp.int32)
    for index, tap in enumerate(taps[1:], start=1):
        wins = tap > best  # a tie goes to the first, as in PyTorch
        best, winner = jnp.where(wins, tap, best), jnp.where(wins, index, winner)
    return best.astype(x.dtype), winner.astype(jnp.int8)


def _pool_backward(pool: Pool, shape: Shape, winner: Array | None, gradient: Array) -> tuple[Array]:
    size, stride, dtype = pool.size, pool.stride, gradient.dtype
    reach = (size - 1) // stride

    def shifts(x: Array) -> list[Array]:
        return window_taps(pad(x, (reach, reach)), (reach + 1, reach + 1))[::-1]

    gradients = shifts(bits(gradient))
    winners = None if winner is None else shifts(winner)

    def share(row: int, column: int) -> Array:
        shift = row // stride * (reach + 1) + column // stride
        if winners is None:
            return gradients[shift].view(dtype).astype(jnp.float32) / size**2
        return jnp.where(winners[shift] == row * size + column, gradients[shift], 0).view(dtype)

    def phase(row: int, column: int) -> Array:
        taps = product(range(row, size, stride), range(column, size, stride))
        return bits(total([share(*tap) for tap in taps]).astype(dtype))

    phases = jnp.concatenate([phase(*start) for start in np.ndindex(stride, stride)], axis=-1)
    return (interleave(phases, stride, (pool.padding, pool.padding), shape).view(dtype),)


_pool.defvjp(_pool_forward, _pool_backward)
