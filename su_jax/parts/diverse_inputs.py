"""DI and RDI, which resize by nearest neighbour and pad with black."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import Warp, require_within
from su_jax.parts.resampling import pick, scaled_side

Sides = Sequence[int]


class Placement(NamedTuple):
    size: Array  # height and width
    corner: Array  # top and left


def sample_placement(key: Array, smallest: Sides, canvas: Sides) -> Placement:
    """Draw a size from `smallest` to just under `canvas`, and a place for it there."""
    size_key, corner_key = jax.random.split(key)
    sides = jnp.array(smallest)
    room = jnp.array(canvas) - sides
    # One fraction serves both axes, so that the image keeps its proportions.
    growth = (jax.random.uniform(size_key, dtype=jnp.float32) * room).astype(int)
    return Placement(sides + growth, jax.random.randint(corner_key, (2,), 0, room - growth))


def paste(image: Array, placement: Placement, canvas: Sides, final: Sides) -> Array:
    """Resize the image, place it on a black canvas, and resize that to `final`."""

    def sources(axis: int) -> Array:
        on_canvas = jnp.arange(final[axis]) * canvas[axis] // final[axis]
        return (on_canvas - placement.corner[axis]) * image.shape[axis] // placement.size[axis]

    return pick(image, sources(0), sources(1))


class DiverseInputs(Warp):
    """DI (Xie et al. 2019): enlarge, and pad to 330/299 of the image's size."""

    probability: float = 0.7

    def check(self) -> None:
        require_within("DI's probability", self.probability, 0, 1)

    @property
    def share_of_steps(self) -> float:
        return self.probability

    def sample(self, key: Array, shape: tuple[int, ...]) -> Placement:
        return sample_placement(key, shape[:2], _canvas(shape, 330))

    def apply(self, draw: Placement, image: Array) -> Array:
        canvas = _canvas(image.shape, 330)
        return paste(image, draw, canvas, canvas)


class ResizedDiverseInputs(Warp):
    """RDI (Zou et al. 2020): enlarge, pad to 340/299 of the image's size, and shrink back."""

    def sample(self, key: Array, shape: tuple[int, ...]) -> Placement:
        return sample_placement(key, shape[:2], _canvas(shape, 340))

    def apply(self, draw: Placement, image: Array) -> Array:
        return paste(image, draw, _canvas(image.shape, 340), image.shape[:2])


def _canvas(shape: tuple[int, ...], side_at_299: int) -> Sides:
    return [max(scaled_side(side, side_at_299), side + 1) for side in shape[:2]]
