"""The step, and the compiled loop over it."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from su_jax.driver.budget import project
from su_jax.driver.checks import require_count
from su_jax.driver.draws import Draws, sample
from su_jax.driver.objective import mean_gradient
from su_jax.driver.state import Iterate, Setup, State
from su_jax.parts import Warp
from su_jax.parts.update import unit_mean_magnitude


def advance(state: State, n: int | Array) -> State:
    """Take `n` more steps. Pure, and compiled once whatever `n` is."""
    if not isinstance(n, jax.Array):
        require_count("The number of steps", n, minimum=0)
    # Returning only what changes spares a copy of the weights.
    iterates, count = _loop(state, jnp.asarray(n, jnp.int32))
    return state.replace(iterates=iterates, step=count)


@jax.jit
def _loop(state: State, n: Array) -> tuple[Iterate, Array]:
    def body(count: Array, iterates: Iterate) -> Iterate:
        current = state.replace(iterates=iterates, step=count)
        return step(current, sample(current)).iterates

    return lax.fori_loop(state.step, state.step + n, body, state.iterates), state.step + n


def step(state: State, draws: Draws) -> State:
    """Take one step with the given draws."""
    setup, warp = state.setup, state.setup.method.warp

    def gradients_under(warp: Warp | None) -> Array:
        gradient = partial(mean_gradient, setup, warp)
        return jax.vmap(gradient)(state.examples, state.iterates, draws.parts)

    if warp is None or warp.share_of_steps is None:
        gradients = gradients_under(warp)
    else:
        # Outside vmap, so that the networks run at one size only.
        gradients = lax.cond(
            draws.warped, lambda: gradients_under(warp), lambda: gradients_under(None)
        )
    iterates = jax.vmap(partial(_update, setup))(state.examples.image, state.iterates, gradients)
    return state.replace(iterates=iterates, step=state.step + 1)


def _update(setup: Setup, image: Array, iterate: Iterate, gradient: Array) -> Iterate:
    change, update_state = setup.method.update.transform().update(gradient, iterate.update_state)
    delta = project(image, iterate.delta + change, setup.epsilon)
    # Squares of a saturated loss's gradient would underflow, so the norm is taken at unit scale.
    norm = jnp.abs(gradient).mean() * jnp.linalg.norm(unit_mean_magnitude(gradient).ravel())
    recent_norms = jnp.append(iterate.recent_norms[1:], norm)
    return Iterate(delta, update_state, gradient, recent_norms)
