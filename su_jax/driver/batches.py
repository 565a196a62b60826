"""Running the loop on batch after batch, over all local devices."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from su_jax import hardware
from su_jax.driver.layout import Layout, joined
from su_jax.driver.loop import loop
from su_jax.driver.state import Setup, State, first_progress
from su_jax.errors import InputError
from su_jax.parts import Example, Exemplars
from su_jax.progress import Tick

_PASSES_IN_A_CALL = 50  # the loop returns this often, so that progress shows and Ctrl-C acts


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
        together = setup.method.branches * len(setup.surrogates)
        self.layout = Layout(count, batch_size, shape, together)
        self._setup, self._stops = self.layout.replicate(setup), stops
        self.layout.shrink_to_fit(loop, lambda: loop_arguments(self._setup, self.layout, shape))
        self.backend = type(setup.surrogates[0].network.backend).__name__.lower()
        hardware.warn_of_unused_gpu()

    def run(self, examples: Example, tick: Tick, stops: Sequence[int] = ()) -> Outcome:
        """Attack at most `layout.size` images, to other `stops` if they are given."""
        stops = stops or self._stops
        count, layout, stride = len(examples.image), self.layout, _stride(self._setup)
        states, blank = self._start(examples), self._blank()
        images, norms, taken = {}, [np.empty((count, 0), np.float32)], 0
        for stop in stops:
            while taken < stop:
                steps = min(stride, stop - taken)
                n, step = layout.replicate((np.int32(steps), np.int32(taken := taken + steps)))
                results = layout.run(loop, [(state, n, blank) for state in states])
                states = [
                    state.replace(iterates=iterates, step=step)
                    for state, (iterates, _) in zip(states, results, strict=True)
                ]
                norms.append(joined([recent for _, recent in results], count)[:, :steps])
                tick(count * steps / stops[-1])
            images[stop] = joined([state.images for state in states], count)

        by_step = np.concatenate(norms, axis=1)
        if not np.isfinite(by_step).all():
            raise InputError("The gradient became NaN or infinite. Check the surrogate and loss.")
        return Outcome(images, np.logical_and(~by_step.any(axis=1), taken > 0), by_step)

    def _start(self, examples: Example) -> list[State]:
        layout, lanes = self.layout, self.layout.split(examples)
        begun = layout.run(first_progress, [(self._setup, lane) for lane in lanes])
        step: Any = layout.replicate(np.int32(0))
        return [
            State(self._setup, lane._replace(exemplars=None), references, iterates, step)
            for lane, (references, iterates) in zip(lanes, layout.shard(begun), strict=True)
        ]

    def _blank(self) -> Any:
        return self.layout.shard(
            np.zeros((self.layout.lane_size, _stride(self._setup)), np.float32)
        )


def loop_arguments(setup: Setup, layout: Layout, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The shapes and places of what `loop` is called with, for compiling it without data."""
    examples = _example_shapes(setup, layout.lane_size, shape)
    progress: tuple[Any, Any] = jax.eval_shape(first_progress, setup, examples)
    examples = examples._replace(exemplars=None)
    number: Any = layout.replicate(jax.ShapeDtypeStruct((), np.int32))
    state = State(layout.replicate(setup), layout.shard(examples), *layout.shard(progress), number)
    norms = jax.ShapeDtypeStruct((layout.lane_size, _stride(setup)), np.float32)
    return state, number, layout.shard(norms)


def _example_shapes(setup: Setup, count: int, shape: tuple[int, ...]) -> Example:
    def rows(dtype: type, *rest: int) -> Any:
        return jax.ShapeDtypeStruct((count, *rest), dtype)

    counts = setup.method.exemplar_counts
    exemplars = Exemplars(*(rows(np.uint8, n, *shape) for n in counts)) if any(counts) else None
    numbers = rows(np.int32), rows(np.int32), rows(np.uint32)
    return Example(rows(np.float32, *shape), *numbers, exemplars)


def _stride(setup: Setup) -> int:
    return max(1, _PASSES_IN_A_CALL // (setup.method.passes * len(setup.surrogates)))
