"""Every random choice of a step, derived from the seed, the step and the image's id alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.driver.state import BySite, Setup, State
from su_jax.parts import Example
from su_jax.parts.base import Draw

_COIN_PERIOD = 10


class PartDraws(NamedTuple):
    views: tuple[Draw, ...]  # one for each view
    warps: tuple[Draw, ...]  # one for each surrogate
    edits: BySite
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
    # Each kind has its own key, so that a part draws alike whatever other parts there are.
    warp_key, views_key, edits_key, lookahead_key = jax.random.split(key, 4)
    warp, lookahead, count = setup.method.warp, setup.method.lookahead, len(setup.surrogates)
    views = tuple(
        view.sample(jax.random.fold_in(views_key, index), example)
        for index, view in enumerate(setup.method.views)
    )
    warps = tuple(
        warp.sample(jax.random.fold_in(warp_key, index), example.image.shape) if warp else None
        for index in range(count)
    )
    edits = [
        [
            list(edit.sample(jax.random.fold_in(edits_key, place * count + index), sites))
            for place, (edit, sites) in enumerate(
                zip(setup.method.all_edits, each.sites, strict=True)
            )
        ]
        for index, each in enumerate(setup.surrogates)
    ]
    ahead = lookahead.sample(lookahead_key, example.image.shape) if lookahead else None
    return PartDraws(views, warps, edits, ahead)
