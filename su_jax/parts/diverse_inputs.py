"""DI, the diverse-inputs warp (Xie et al. 2019)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.parts.base import Warp, require_within
from su_jax.parts.resampling import nearest_paste, resample


class Placement(NamedTuple):
    size: Array  # height and width
    corner: Array  # top and left


class DiverseInputs(Warp):
    """Enlarge by nearest neighbour, and pad with black to 330/299 of the image's size."""

    probability: float = 0.7

    def check(self) -> None:
        require_within("DI's probability", self.probability, 0, 1)

    @property
    def share_of_steps(self) -> float:
        return self.probability

    def sample(self, key: Array, shape: tuple[int, ...]) -> Placement:
        size_key, corner_key = jax.random.split(key)
        sides = jnp.array(shape[:2])
        room = jnp.array([_canvas(side) - side for side in shape[:2]])
        # One fraction serves both axes, so that the image keeps its proportions.
        growth = (jax.random.uniform(size_key, dtype=jnp.float32) * room).astype(int)
        return Placement(sides + growth, jax.random.randint(corner_key, (2,), 0, room - growth))

    def apply(self, draw: Placement, image: Array) -> Array:
        rows, columns = (
            nearest_paste(side, draw.size[axis], draw.corner[axis], _canvas(side))
            for axis, side in enumerate(image.shape[:2])
        )
        return resample(image, rows, columns)


def _canvas(side: int) -> int:
    return max(round(side * 330 / 299), side + 1)
