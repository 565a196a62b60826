"""Running the loop on batch after batch, over all local devices."""

from collections.abc import Callable, Iterable, Iterator

import jax
import numpy as np

from su_jax.driver.devices import Layout
from su_jax.driver.loop import advance
from su_jax.driver.state import Setup, State, start
from su_jax.errors import InputError
from su_jax.parts import Example

Progress = Callable[[int], object]
"""Called as work ends, with how many steps were taken, summed over images."""

# The loop returns about this often, so that progress shows and Ctrl-C acts.
_PASSES_PER_CALL = 50


class BatchAttacker:
    def __init__(
        self, setup: Setup, count: int, shape: tuple[int, ...], batch_size: int | None
    ) -> None:
        surrogates = len(setup.surrogates)
        self.layout = Layout(count, batch_size, shape, setup.method.branches * surrogates)
        self._setup = self.layout.replicate(setup)
        self._stride = max(1, _PASSES_PER_CALL // (setup.method.passes * surrogates))

    def states(
        self, examples: Example, stops: Iterable[int], progress: Progress | None = None
    ) -> Iterator[State]:
        """Yield the state at each of the ascending `stops`. It may end in filler images."""
        state = start(self._setup, self.layout.split(examples))
        # Placed as the loop will return them, or the second call would compile again.
        state = state.replace(
            iterates=self.layout.shard(state.iterates), step=self.layout.replicate(state.step)
        )
        taken = 0
        for stop in stops:
            while taken < stop:
                steps = min(self._stride, stop - taken)
                state = advance(state, steps)
                taken += steps
                jax.block_until_ready(state.step)
                if progress:
                    progress(steps * len(examples.image))
            yield state


def stalled_images(state: State, count: int) -> np.ndarray:
    """Return which images never had a gradient, and refuse a gradient that was not finite."""
    totals = np.asarray(state.iterates.total_gradient)[:count]
    if not np.isfinite(totals).all():
        raise InputError("The gradient became NaN or infinite. Check the surrogate and the loss.")
    return (totals == 0) & (int(state.step) > 0)
