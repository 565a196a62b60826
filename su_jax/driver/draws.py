"""Every random choice of a step, derived from the seed, the step and the image's id alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.driver.state import Setup, State
from su_jax.parts import Example
from su_jax.parts.base import Draw

_COIN_PERIOD = 10


class PartDraws(NamedTuple):
    views: tuple[Draw, ...]  # one for each view
    warps: tuple[Draw, ...]  # one for each surrogate
    blends: tuple[Draw, ...] = ()  # likewise, if there is a mixup
    lookahead: Draw = None


class Draws(NamedTuple):
    warped: Array  # whether this step is warped; all images share this coin
    parts: PartDraws  # with leading axes [images, rounds]


def sample(state: State) -> Draws:
    """Return the draws of the next step."""
    setup = state.setup
    coin_key, parts_key = jax.random.split(setup.key)
    step_key = jax.random.fold_in(parts_key, state.step)

    def for_image(example: Example) -> PartDraws:
        keys = jax.random.split(jax.random.fold_in(step_key, example.id), setup.method.rounds)
        return jax.vmap(lambda key: _sample_parts(setup, key, example))(keys)

    share = setup.method.warp.share_of_steps if setup.method.warp else 0.0
    warped = jnp.array(True) if share is None else coin(coin_key, state.step, share)
    return Draws(warped, jax.vmap(for_image)(state.examples))


def coin(key: Array, step: Array, share: float) -> Array:
    """True in `share` of every ten steps, in shuffled order.

    The share is fixed because more images do not average out the luck of a coin that they share.
    """
    block, position = jnp.divmod(step, _COIN_PERIOD)
    order_key, rounding_key = jax.random.split(jax.random.fold_in(key, block))
    rank = jax.random.permutation(order_key, _COIN_PERIOD)[position]
    # A share such as 0.75 rounds up in some blocks and down in others.
    rounding = jax.random.uniform(rounding_key, (), jnp.float32, 1e-3, 1 - 1e-3)
    return rank + rounding < share * _COIN_PERIOD


def _sample_parts(setup: Setup, key: Array, example: Example) -> PartDraws:
    # The warp has its own key, so that it draws alike with and without SU's view.
    warp_key, views_key, blends_key, lookahead_key = jax.random.split(key, 4)
    warp, mixup, lookahead = setup.method.warp, setup.method.mixup, setup.method.lookahead
    views = tuple(
        view.sample(jax.random.fold_in(views_key, index), example)
        for index, view in enumerate(setup.method.views)
    )
    warps = tuple(
        warp.sample(jax.random.fold_in(warp_key, index), example.image.shape) if warp else None
        for index in range(len(setup.surrogates))
    )
    blends = tuple(
        mixup.sample(jax.random.fold_in(blends_key, index), clean)
        for index, clean in enumerate(setup.clean_outputs)
        if mixup
    )
    ahead = lookahead.sample(lookahead_key, example.image.shape) if lookahead else None
    return PartDraws(views, warps, blends, ahead)
