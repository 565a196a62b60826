"""What stands between pixels in [0, 1] and a user's own network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from su_jax.errors import InputError

Channels = float | Sequence[float]


@dataclass(frozen=True)
class Preprocess:
    """Resize the whole image, uncropped, then normalise it."""

    size: tuple[int, ...] | None = None
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def overridden(
        self, size: int | Sequence[int] | None, mean: Channels | None, std: Channels | None
    ) -> Self:
        result = type(self)(
            self.size if size is None else tuple(np.resize(size, 2).tolist()),
            self.mean if mean is None else tuple(np.ravel(mean).tolist()),
            self.std if std is None else tuple(np.ravel(std).tolist()),
        )
        if size is not None and (np.size(size) not in (1, 2) or np.min(size) < 1):
            raise InputError(f"size must be a side, or a height and a width, not {size}.")
        if not {len(result.mean), len(result.std)} <= {1, 3} or min(result.std) <= 0:
            raise InputError("mean and std take one number or three, and std must be positive.")
        if max(result.mean) > 1:
            raise InputError("mean and std apply to pixels in [0, 1]. Divide both by 255.")
        return result

    def __call__(self, images: Array | np.ndarray) -> Array:
        if self.size:
            # Antialiased bilinear, as in torchvision's Resize.
            images = jax.image.resize(images, (len(images), *self.size, 3), "bilinear")
        return (images - jnp.array(self.mean, jnp.float32)) / jnp.array(self.std, jnp.float32)


IMAGENET = Preprocess(None, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
