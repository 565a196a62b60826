"""The objective of one image, and its gradient averaged over all the method's copies."""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from su_jax.driver.draws import PartDraws
from su_jax.driver.state import Iterate, Setup
from su_jax.parts import Branches, Example, Warp


def mean_gradient(
    setup: Setup, warp: Warp | None, example: Example, iterate: Iterate, draws: PartDraws
) -> Array:
    """Take the copies one at a time, so that memory does not grow with their number."""
    method = setup.method
    counts = (method.rounds, *(view.copies for view in method.views))

    def gradient_of(index: Array) -> Array:
        round_, *copies = jnp.unravel_index(index, counts)
        delta = iterate.delta
        if method.lookahead:
            delta += method.lookahead.offset(round_, iterate.gradient, method.update.step_size)
        drawn = jax.tree.map(lambda draw: draw[round_], draws)
        return jax.grad(partial(_objective, setup, warp, example, drawn, copies))(delta)

    total = math.prod(counts)
    if total == 1:
        return gradient_of(jnp.array(0))
    zeros = jnp.zeros_like(iterate.delta)
    return lax.fori_loop(0, total, lambda index, sum_: sum_ + gradient_of(index), zeros) / total


def _objective(
    setup: Setup,
    warp: Warp | None,
    example: Example,
    draws: PartDraws,
    copies: Sequence[Array],
    delta: Array,
) -> Array:
    method = setup.method
    branches = Branches(example.image[None], delta[None])
    for view, draw, copy in zip(method.views, draws.views, copies, strict=True):
        branches = view.apply(draw, copy, branches)
    perturbed = branches.base + branches.delta

    logits, similarity = [], jnp.zeros(())
    for surrogate, draw in zip(setup.surrogates, draws.warps, strict=True):
        inputs = jax.vmap(partial(warp.apply, draw))(perturbed) if warp else perturbed
        own_logits, features = surrogate.logits_and_features(inputs)
        logits.append(own_logits)
        if method.similarity:
            similarity += method.similarity(features[method.similarity.site]) / len(draws.warps)

    losses = jax.vmap(method.loss, (0, None))(jnp.stack(logits).mean(axis=0), example.target)
    return (1 if setup.targeted else -1) * losses.mean() + similarity
