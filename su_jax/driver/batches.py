"""Running the loop on batch after batch, over all local devices."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from checkpoints_tools.fetch import cache_dir
from su_jax import hardware
from su_jax.driver.draws import COIN_PERIOD
from su_jax.driver.layout import Layout, joined
from su_jax.driver.loop import loop
from su_jax.driver.state import Setup, State, first_progress
from su_jax.driver.trial import PLAIN, TOLERANCES, Trial
from su_jax.errors import InputError
from su_jax.parts import Example, Exemplars
from su_jax.progress import Tick

_PASSES_IN_A_CALL = 50  # the loop returns this often, so that progress shows and Ctrl-C acts
_PASSES_WORTH_A_TRIAL = 100_000  # on each device, since a trial compiles the loop a second time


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
        self._backend, self._form = setup.surrogates[0].network.backend, PLAIN
        if self._backend.experimental_options:
            passes = count * stops[-1] * setup.method.passes * len(setup.surrogates)
            is_long_job = passes >= _PASSES_WORTH_A_TRIAL * len(self.layout.devices)
            chosen = self.trial(shape).choose(cache_dir() / "forms", is_long_job=is_long_job)
            self._form, self.layout.compiled[loop] = chosen
        hardware.warn_of_unused_gpu()

    @property
    def backend(self) -> str:
        """The layers and the form of the program, for a run to record."""
        return f"{type(self._backend).__name__.lower()} {self._form}"

    def trial(self, shape: tuple[int, ...]) -> Trial:
        """Between the plain program and the backend's experimental one, on noise."""
        layout, options = self.layout, dict(self._backend.experimental_options)
        lowered = layout.lower(loop, loop_arguments(self._setup, layout, shape))

        def gradients(program: Any) -> Iterator[jax.Array]:
            for step in range(COIN_PERIOD):  # so that both of a warp's sizes are met
                n, at = layout.replicate((np.int32(1), np.int32(step)))
                yield program(on_noise().replace(step=at), n, self._blank())[0].gradient

        @cache
        def on_noise() -> State:
            random = np.random.default_rng(0).random  # which as integers gives class 0 for all
            shapes = _example_shapes(self._setup, layout.size, shape)
            return self._start(jax.tree.map(lambda x: random(x.shape).astype(x.dtype), shapes))[0]

        device = layout.devices[0]
        versions = jax.__version__, device.client.platform_version, device.device_kind
        return Trial(
            f"{versions} {options} {lowered.as_text()}",
            cache(lambda form: lowered.compile(None if form == PLAIN else options)),
            gradients,
            TOLERANCES[self._backend.dtype.name],
        )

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
