"""Running the loop on batch after batch, over all local devices."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from su_jax.driver.devices import Layout
from su_jax.driver.loop import advance
from su_jax.driver.state import Setup, State, start
from su_jax.errors import InputError
from su_jax.parts import Example
from su_jax.progress import Tick

# The loop returns about this often, so that progress shows and Ctrl-C acts.
_PASSES_PER_CALL = 50


class Outcome(NamedTuple):
    images: dict[int, np.ndarray]  # by step
    stalled: np.ndarray  # whether an image's gradient was zero in every step
    gradient_norms: np.ndarray  # [images, steps], or [images, 0] if not recorded


class BatchAttacker:
    """Attacks `count` images of one `shape`, and keeps them at each of the ascending `stops`."""

    def __init__(
        self,
        setup: Setup,
        count: int,
        shape: tuple[int, ...],
        stops: Sequence[int],
        batch_size: int | None,
        record_gradient_norms: bool,
    ) -> None:
        surrogates = len(setup.surrogates)
        self.layout = Layout(count, batch_size, shape, setup.method.branches * surrogates)
        self._setup = self.layout.replicate(setup)
        self._stops = stops
        self._records_norms = record_gradient_norms
        stride = _PASSES_PER_CALL // (setup.method.passes * surrogates)
        self._stride = 1 if record_gradient_norms else max(1, stride)

    def run(self, examples: Example, tick: Tick) -> Outcome:
        """Attack at most `layout.size` images."""
        count = len(examples.image)
        state = self._start(examples)
        images, norms, taken = {}, [], 0
        for stop in self._stops:
            while taken < stop:
                steps = min(self._stride, stop - taken)
                state = advance(state, steps)
                taken += steps
                if self._records_norms:
                    norms.append(state.gradient_norms)
                jax.block_until_ready(state.step)
                tick(count * steps / self._stops[-1])
            images[stop] = np.asarray(state.images)[:count]

        totals = np.asarray(state.iterates.total_gradient)[:count]
        if not np.isfinite(totals).all():
            raise InputError("The gradient became NaN or infinite. Check the surrogate and loss.")
        by_step = np.array(norms, np.float32).reshape(len(norms), self.layout.size)
        return Outcome(images, (totals == 0) & (taken > 0), by_step.T[:count])

    def _start(self, examples: Example) -> State:
        state = start(self._setup, self.layout.split(examples))
        # Placed as the loop will return them, or its second call would compile again.
        return state.replace(
            iterates=self.layout.shard(state.iterates), step=self.layout.replicate(state.step)
        )
