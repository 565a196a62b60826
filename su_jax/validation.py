"""Checks of callers' arrays and numbers. JAX itself accepts most mistakes in silence."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import jax
import numpy as np

from su_jax.errors import InputError
from su_jax.tensors import from_tensor, is_tensor


def is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)


def as_array(name: str, value: Any) -> Any:
    """Return `value` as a NumPy array, unless it is being traced. See `from_tensor`."""
    try:
        return value if is_traced(value) else np.asarray(from_tensor(value))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be one array of a regular shape: {error}") from error


def checked_images(value: Any, name: str = "images") -> Any:
    """Return [N, H, W, 3] pixels that are uint8, or floats in [0, 1]."""
    images = as_array(name, value)
    shape = tuple(images.shape)
    if len(shape) == 4 and shape[1] == 3 and shape[3] != 3:
        raise InputError(
            f"{name} have shape {shape}, which is channel-first. "
            "Pass [N, H, W, 3], with images.transpose(0, 2, 3, 1)."
        )
    if len(shape) != 4 or shape[3] != 3 or 0 in shape:
        hint = " For one image, pass image[None]." if len(shape) == 3 else ""
        layout = "[N, 3, H, W]" if is_tensor(value) else "[N, H, W, 3]"
        raise InputError(f"{name} must have shape {layout} with N > 0, not {shape}.{hint}")
    if images.dtype == np.uint8:
        return images
    if not jax.dtypes.issubdtype(images.dtype, np.floating):
        raise InputError(f"{name} must be floats in [0, 1] or uint8, not {images.dtype}.")
    if not is_traced(images):
        _check_range(name, float(images.min()), float(images.max()))
    return images


def _check_range(name: str, low: float, high: float) -> None:
    if not np.isfinite([low, high]).all():
        raise InputError(f"{name} hold NaN or infinity.")
    if low >= 0 and high <= 1:
        return
    if low > -0.01 and high < 1.01:
        fix = "Clip them with np.clip(images, 0, 1)."
    elif low >= 0 and high > 3:
        fix = "They look like grey levels in 0..255: divide them by 255."
    elif low >= -1 and high <= 1:
        fix = "They look scaled to [-1, 1]: pass (images + 1) / 2."
    else:
        fix = "They look normalised: undo that, because each model normalises its own input."
    raise InputError(f"{name} must lie in [0, 1], but span {low:.7g} to {high:.7g}. {fix}")


def checked_integers(name: str, value: Any, count: int, limit: int) -> Any:
    """Return `count` integers below `limit`. A single integer stands for all of them."""
    numbers = as_array(name, value)
    if numbers.shape not in ((), (count,)):
        raise InputError(
            f"{name} must hold one integer for each of the {count} images, "
            f"but have shape {numbers.shape}."
        )
    if not np.issubdtype(numbers.dtype, np.integer):
        raise InputError(f"{name} must be integers, not {numbers.dtype}.")
    if is_traced(numbers):
        return jax.numpy.broadcast_to(numbers, (count,))
    numbers = np.broadcast_to(numbers, (count,))
    if len(wrong := np.flatnonzero((numbers < 0) | (numbers >= limit))):
        raise InputError(
            f"{name} must be 0-based and in 0..{limit - 1}, but image {wrong[0]} has "
            f"{numbers[wrong[0]]} ({len(wrong)} of {count} are out of range)."
        )
    return numbers


def require_one_of(kind: str, name: Any, known: Collection[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"Unknown {kind} {name!r}. Choose from {', '.join(known)}.")


def require_count(name: str, value: Any, minimum: int, maximum: int = 2**31 - 1) -> None:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number from {minimum} up, not {value!r}.")
    if int(value) > maximum:
        raise InputError(f"{name} must be at most {maximum}, not {value}.")
