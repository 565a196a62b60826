"""A warp that looks at the image through a tilted window of any size."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import Warp, require_within
from su_jax.parts.resampling import look_up, scaled_side

_STRETCH = 0.1  # the most by which a side's logarithm grows, while the other's shrinks
_OVERHANG = 0.025  # of the image's side


class Window(NamedTuple):
    """In shares of the image's height and width."""

    size: Array  # a negative width mirrors
    offset: Array  # from the image's centre to the window's
    angle: Array


class RandomWindow(Warp):
    """Sample a window at 224/299 of the image's size, mirrored half of the time, on black.

    Its side is log-uniform from `smallest` to `largest` times the image's.
    """

    smallest: float = 0.55
    largest: float = 1.25
    degrees: float = 12.0

    def check(self) -> None:
        require_within("The window's smallest side", self.smallest, 1e-3, 1e3)
        require_within("The window's largest side", self.largest, 1e-3, 1e3)
        require_within("The window's angle", self.degrees, 0, 180)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Window:
        zoom, stretch, mirror, turn, *place = jax.random.uniform(key, (6,), jnp.float32, -1, 1)
        side = self.smallest * (self.largest / self.smallest) ** ((1 + zoom) / 2)
        size = side * jnp.exp(_STRETCH * jnp.stack([stretch, -stretch]))
        offset = jnp.stack(place) * (jnp.abs(1 - size) / 2 + _OVERHANG)
        mirrored = size.at[1].multiply(jnp.where(mirror < 0, -1, 1))
        return Window(mirrored, offset, jnp.radians(turn * self.degrees))

    def apply(self, draw: Window, image: Array) -> Array:
        counts = [scaled_side(side, 224) for side in image.shape[:2]]
        rows, columns = (
            ((jnp.arange(count) + 0.5) / count - 0.5) * size
            for count, size in zip(counts, draw.size, strict=True)
        )
        sine, cosine = jnp.sin(draw.angle), jnp.cos(draw.angle)
        down = draw.offset[0] + cosine * rows[:, None] - sine * columns
        across = draw.offset[1] + sine * rows[:, None] + cosine * columns
        return self._look(image, down, across)

    def _look(self, image: Array, down: Array, across: Array) -> Array:
        """The positions are from the image's centre."""
        is_inside = (jnp.abs(down) < 0.5) & (jnp.abs(across) < 0.5)
        return jnp.where(is_inside[..., None], look_up(image, down + 0.5, across + 0.5), 0)


class ReflectedWindow(RandomWindow):
    """A window on the image and its reflections, so that a wide one sees some parts twice."""

    smallest: float = 0.6
    largest: float = 1.8

    def _look(self, image: Array, down: Array, across: Array) -> Array:
        return look_up(image, *(1 - jnp.abs((place + 0.5) % 2 - 1) for place in (down, across)))
