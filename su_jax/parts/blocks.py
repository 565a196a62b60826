"""S4ST (Liu et al. 2024): one change of colour or a flip, then a zoom of its own for each block."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from su_jax.parts import colour
from su_jax.parts.base import Warp, require_within
from su_jax.parts.resampling import Span, bilinear, resample_columns, resample_rows, scaled_side

_BANDS = 3  # a grid of 2 x 3 or 3 x 2 is one of 3 x 3 with an empty band


class Zooms(NamedTuple):
    change: Array  # flip, brightness, contrast, saturation or hue
    amount: Array  # of that change, from 0 to 1
    cuts: Array  # [axis, 4]: where the bands start and end
    scales: Array  # [row band, column band]
    places: Array  # [axis, row band, column band]: how far along its room, from 0 to 1


class BlockZoom(Warp):
    """Cut the image into six blocks. Each shrinks onto black, or enlarges a window of itself."""

    probability: float = 0.9
    largest_scale: float = 1.9

    def check(self) -> None:
        require_within("S4ST's probability", self.probability, 0, 1)
        require_within("S4ST's largest scale", self.largest_scale, 1, 100)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Zooms:
        keys = iter(jax.random.split(key, 8))

        def uniform(*shape: int) -> Array:
            return jax.random.uniform(next(keys), shape, jnp.float32)

        rows = jax.random.randint(next(keys), (), 2, 4)
        low, high = 1 / self.largest_scale, self.largest_scale
        scales = low + (high - low) * uniform(_BANDS, _BANDS)
        return Zooms(
            change=jax.random.randint(next(keys), (), 0, len(_CHANGES)),
            amount=uniform(),
            cuts=jnp.stack(
                [_cuts(next(keys), shape[0], rows), _cuts(next(keys), shape[1], 5 - rows)]
            ),
            scales=jnp.where(uniform(_BANDS, _BANDS) < self.probability, scales, 1),
            places=uniform(2, _BANDS, _BANDS),
        )

    def apply(self, draw: Zooms, image: Array) -> Array:
        image = lax.switch(draw.change, _CHANGES, image, draw.amount)
        # Blocks of one band do not overlap, so one matrix zooms them all along that band.
        for axis, resample in enumerate((resample_rows, resample_columns)):
            side, other_side = image.shape[axis], image.shape[1 - axis]
            band_of = jnp.searchsorted(draw.cuts[1 - axis, 1:], jnp.arange(other_side), "right")
            band_of = jnp.expand_dims(band_of, (axis, 2))
            scales, places = (jnp.moveaxis(x, axis, 1) for x in (draw.scales, draw.places[axis]))
            zoomed = [
                resample(image, _zoom(side, draw.cuts[axis], scales[band], places[band]))
                for band in range(_BANDS)
            ]
            image = jnp.select([band_of == band for band in range(_BANDS)], zoomed)
        return image


def _cuts(key: Array, side: int, bands: Array) -> Array:
    least = scaled_side(side, 30)
    slack = jax.random.randint(key, (2,), 0, side - bands * least + 1)
    first, second = jnp.where(bands == _BANDS, jnp.sort(slack), slack) + least * jnp.arange(1, 3)
    return jnp.array([0, first, jnp.where(bands == _BANDS, second, side), side])


def _zoom(side: int, cuts: Array, scales: Array, places: Array) -> Array:
    """The matrix that zooms each block of a band along one axis."""
    lengths = jnp.diff(cuts)

    def inner(shares: Array) -> Span:
        length = jnp.minimum(jnp.maximum((lengths * shares).astype(int), 1), lengths)
        return Span(cuts[:-1] + (places * (lengths - length + 1)).astype(int), length)

    # Each row of the matrix belongs to one block.
    block_of = jnp.searchsorted(cuts[1:], jnp.arange(side), "right")
    spans = inner(1 / scales), inner(scales)
    return bilinear(side, *jax.tree.map(lambda by_block: by_block[block_of], spans))


_CHANGES = (
    lambda image, amount: jnp.where(amount < 0.5, image[::-1], image[:, ::-1]),
    lambda image, amount: colour.brighten(image, 2 * amount),
    lambda image, amount: colour.scale_contrast(image, 2 * amount),
    lambda image, amount: colour.saturate(image, 2 * amount),
    lambda image, amount: colour.turn_hue(image, amount - 0.5),
)
