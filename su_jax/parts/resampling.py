"""Resizes whose sizes are traced, as one interpolation matrix for each axis."""

import jax.numpy as jnp
from jax import Array


def resample(image: Array, rows: Array, columns: Array) -> Array:
    """Apply a [new, old] matrix to the rows of an [H, W, 3] image, and another to its columns."""
    # Anything less than the highest precision rounds the pixels on GPUs and TPUs.
    planes = jnp.einsum("ih,hwc->icw", rows, image, precision="highest")
    return jnp.einsum("icw,jw->icj", planes, columns, precision="highest").swapaxes(1, 2)


def bilinear_crop(side: int, start: Array, length: Array) -> Array:
    """Stretch `length` pixels from `start` over `side`, reading nothing outside them."""
    positions = jnp.arange(side, dtype=jnp.float32)
    source = jnp.clip((positions + 0.5) * (length / side) - 0.5, 0, length - 1)
    return jnp.maximum(0, 1 - jnp.abs(source[:, None] - (positions - start)))


def nearest_paste(side: int, length: Array, start: Array, canvas: int) -> Array:
    """Resize `side` pixels to `length`, and place them at `start` on a black canvas."""
    source = (jnp.arange(canvas) - start) * side // length
    return (source[:, None] == jnp.arange(side)).astype(jnp.float32)
