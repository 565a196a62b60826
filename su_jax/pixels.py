"""Between 8-bit pixels and floats in [0, 1]."""

from collections.abc import Sequence

import numpy as np
from jax import Array
from jaxtyping import ArrayLike, Int, Shaped

Images = Shaped[ArrayLike, "N H W 3"]
Integers = Int[ArrayLike, "N"] | Sequence[int]


def to_floats[Pixels: (np.ndarray, Array)](pixels: Pixels) -> Pixels:
    return pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels.astype(np.float32)


def to_bytes(images: np.ndarray) -> np.ndarray:
    return np.round(255 * images).astype(np.uint8)
