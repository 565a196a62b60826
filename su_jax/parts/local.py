"""SU's local view: a second branch that carries the whole perturbation on another base."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from su_jax.errors import InputError
from su_jax.parts.base import Branches, Example, View, require_within
from su_jax.parts.resampling import Span, bilinear, resample
from su_jax.pytree import static

_TRIES = 10
_WIDEST = 4 / 3
REGIONS = ("whole", "centre", "corner")


class Box(NamedTuple):
    size: Array  # height and width
    corner: Array  # top and left


class _LocalView(View):
    @property
    def extra_branches(self) -> int:
        return 1

    @staticmethod
    def _add(branches: Branches, local: Array) -> Branches:
        base, delta = branches
        return Branches(jnp.concatenate([base, local[None]]), jnp.concatenate([delta, delta[:1]]))


class LocalCrop(_LocalView):
    """A random crop of the clean image, resized to the image's size.

    The crop covers between `area` and `area + area_spread` of the image. At least half of it lies
    inside (`centre`) or outside (`corner`) the central rectangle that holds half of the image.
    """

    area: float = 0.1
    area_spread: float = 0.0
    region: str = static(default="whole")

    def check(self) -> None:
        require_within("The crop's area", self.area, 1e-4, 1)
        require_within("The spread of the crop's area", self.area_spread, 0, 1)
        require_within("The crop's area plus its spread", self.area + self.area_spread, 0, 1 + 1e-6)
        if self.region not in REGIONS:
            raise InputError(f"The crop's region is '{self.region}', not one of {REGIONS}.")

    def sample(self, key: Array, example: Example) -> Box:
        size_key, corner_key = jax.random.split(key)
        height, width, _ = example.image.shape
        size, fits = self._sample_size(size_key, height, width)
        corner = self._sample_corner(corner_key, size, height, width)
        return Box(size, jnp.where(fits, corner, (jnp.array([height, width]) - size) // 2))

    def apply(self, draw: Box, copy: Array, branches: Branches) -> Branches:
        image = branches.base[0]
        rows, columns = (
            bilinear(side, Span(draw.corner[axis], draw.size[axis]), Span(0, side))
            for axis, side in enumerate(image.shape[:2])
        )
        return self._add(branches, resample(image, rows, columns))

    def _sample_size(self, key: Array, height: int, width: int) -> tuple[Array, Array]:
        """Follow torchvision: the first of ten sizes that fits, or else the largest there is."""
        for_area, for_ratio = jax.random.uniform(key, (2, _TRIES), jnp.float32)
        area = (self.area + self.area_spread * for_area) * height * width
        ratio = _WIDEST ** (2 * for_ratio - 1)
        sizes = jnp.round(jnp.sqrt(jnp.stack([area / ratio, area * ratio], axis=1))).astype(int)
        fits = ((sizes > 0) & (sizes <= jnp.array([height, width]))).all(axis=1)
        largest = [min(height, round(width * _WIDEST)), min(width, round(height * _WIDEST))]
        return jnp.where(fits.any(), sizes[fits.argmax()], jnp.array(largest)), fits.any()

    def _sample_corner(self, key: Array, size: Array, height: int, width: int) -> Array:
        room = jnp.array([height, width]) - size
        if self.region == "whole":
            return jax.random.randint(key, (2,), 0, room + 1)
        inside = jnp.outer(_central_share(height, size[0]), _central_share(width, size[1]))
        fits = jnp.outer(jnp.arange(height) <= room[0], jnp.arange(width) <= room[1])
        share = jnp.where(fits, inside if self.region == "centre" else 1 - inside, -1)
        # A crop too large to have half its area in the region takes the best place there is.
        allowed = (share >= jnp.minimum(0.5, share.max())).ravel()
        place = jax.random.choice(key, allowed.size, p=allowed.astype(jnp.float32))
        return jnp.stack(jnp.divmod(place, width))


def _central_share(side: int, length: Array) -> Array:
    """For each start, the share of `length` pixels that falls in the side's central 1/sqrt(2)."""
    margin = round(side * (1 - math.sqrt(0.5)) / 2)
    start = jnp.arange(side)
    overlap = jnp.minimum(start + length, side - margin) - jnp.maximum(start, margin)
    return jnp.maximum(overlap, 0) / length


class LocalNoise(_LocalView):
    """Uniform noise in place of the crop, as in the paper's ablation of regions."""

    def sample(self, key: Array, example: Example) -> Array:
        return jax.random.uniform(key, example.image.shape, jnp.float32)

    def apply(self, draw: Array, copy: Array, branches: Branches) -> Branches:
        return self._add(branches, draw)
