"""Running the loop on batch after batch, over all local devices."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from su_jax.driver.layout import Layout, joined
from su_jax.driver.loop import loop
from su_jax.driver.state import NORMS_KEPT, Setup, State, start
from su_jax.errors import InputError
from su_jax.parts import Example
from su_jax.progress import Tick


class Outcome(NamedTuple):
    images: dict[int, np.ndarray]  # by step
    stalled: np.ndarray  # whether an image's gradient was zero in every step
    gradient_norms: np.ndarray  # [images, steps]


class BatchAttacker:
    """Attacks `count` images of one `shape`, and keeps them at each of the ascending `stops`."""

    def __init__(
        self,
        setup: Setup,
        count: int,
        shape: tuple[int, ...],
        stops: Sequence[int],
        batch_size: int | None,
    ) -> None:
        surrogates = len(setup.surrogates)
        self.layout = Layout(count, batch_size, shape, setup.method.branches * surrogates)
        self._setup = self.layout.replicate(setup)
        self._stops = stops
        # The loop returns every few dozen passes, so that progress shows and Ctrl-C acts.
        self._stride = max(1, NORMS_KEPT // (setup.method.passes * surrogates))

    def run(self, examples: Example, tick: Tick) -> Outcome:
        """Attack at most `layout.size` images."""
        count = len(examples.image)
        states = [self._start(lane) for lane in self.layout.split(examples)]
        images, norms, taken = {}, [np.empty((count, 0), np.float32)], 0
        for stop in self._stops:
            while taken < stop:
                steps = min(self._stride, stop - taken)
                changes = self.layout.run(loop, [(state, np.int32(steps)) for state in states])
                states = [state.replace(**new) for state, new in zip(states, changes, strict=True)]
                taken += steps
                recent_norms = joined([state.iterates.recent_norms for state in states], count)
                norms.append(recent_norms[:, -steps:])
                tick(count * steps / self._stops[-1])
            images[stop] = joined([state.images for state in states], count)

        by_step = np.concatenate(norms, axis=1)
        if not np.isfinite(by_step).all():
            raise InputError("The gradient became NaN or infinite. Check the surrogate and loss.")
        return Outcome(images, np.logical_and(~by_step.any(axis=1), taken > 0), by_step)

    def _start(self, examples: Example) -> State:
        state = start(self._setup, examples)
        # Placed as the loop will return them, or its second call would compile again.
        return state.replace(
            iterates=self.layout.shard(state.iterates), step=self.layout.replicate(state.step)
        )
