"""Differentiable changes of colour, with torchvision's definitions."""

import jax.numpy as jnp
from jax import Array


def brighten(image: Array, factor: Array) -> Array:
    return _away_from(jnp.zeros(()), image, factor)


def scale_contrast(image: Array, factor: Array) -> Array:
    return _away_from(_grey(image).mean(), image, factor)


def saturate(image: Array, factor: Array) -> Array:
    return _away_from(_grey(image), image, factor)


def turn_hue(image: Array, turns: Array) -> Array:
    """Turn the hue of HSV, keeping each pixel's largest and smallest channel."""
    red, green, blue = jnp.unstack(image, axis=-1)
    value = jnp.maximum(red, jnp.maximum(green, blue))
    chroma = value - jnp.minimum(red, jnp.minimum(green, blue))
    divisor = jnp.where(chroma > 1e-6, chroma, 1)
    sixths = 6 * turns + jnp.where(
        red == value,
        (green - blue) / divisor,
        jnp.where(green == value, 2 + (blue - red) / divisor, 4 + (red - green) / divisor),
    )
    phases = (sixths[..., None] + jnp.array([5, 3, 1])) % 6
    return value[..., None] - chroma[..., None] * jnp.clip(jnp.minimum(phases, 4 - phases), 0, 1)


def _grey(image: Array) -> Array:
    red, green, blue = jnp.split(image, 3, axis=-1)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def _away_from(origin: Array, image: Array, factor: Array) -> Array:
    return jnp.clip(origin + factor * (image - origin), 0, 1)
