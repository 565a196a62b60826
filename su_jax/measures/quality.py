"""How far an adversarial image is from its clean one."""

import math
import threading
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8

from su_jax.errors import InputError

_SSIM_WINDOW = 7  # scikit-image's default
_IMPORTING = threading.Lock()

StoredQuality = tuple[float | None, float | None, float, float]


class Quality(NamedTuple):
    """Distances are between pixels in [0, 1], as budgets are."""

    psnr: float  # in dB; infinite if nothing changed
    ssim: float  # NaN for an image under 7 pixels a side
    l2: float
    linf: float

    def stored(self) -> StoredQuality:
        """JSON has neither infinity nor NaN."""
        psnr, ssim = (x if math.isfinite(x) else None for x in (self.psnr, self.ssim))
        return psnr, ssim, self.l2, self.linf

    @classmethod
    def from_stored(cls, stored: StoredQuality) -> "Quality":
        psnr, ssim, l2, linf = stored
        return cls(math.inf if psnr is None else psnr, math.nan if ssim is None else ssim, l2, linf)


def image_quality(
    clean: UInt8[np.ndarray, "H W 3"], adversarial: UInt8[np.ndarray, "H W 3"]
) -> Quality:
    """Measure one pair of uint8 [H, W, 3] images."""
    with _IMPORTING:  # it is slow to import, and threads could meet in its circular imports
        from skimage.metrics import structural_similarity

    clean, adversarial = pair = np.asarray(clean), np.asarray(adversarial)
    if clean.shape != adversarial.shape or any(
        x.dtype != np.uint8 or x.shape[2:] != (3,) for x in pair
    ):
        found = " and ".join(f"{x.dtype} of shape {x.shape}" for x in pair)
        raise InputError(f"Quality is measured on two uint8 [H, W, 3] images alike, not {found}.")
    change = (adversarial.astype(np.float64) - clean) / 255
    # The module with scikit-image's own PSNR takes over a second to import.
    psnr = -10 * np.log10(np.mean(change**2)) if change.any() else math.inf
    has_window = min(clean.shape[:2]) >= _SSIM_WINDOW
    ssim = structural_similarity(*pair, channel_axis=2) if has_window else math.nan
    return Quality(*map(float, (psnr, ssim, np.sqrt(np.sum(change**2)), np.abs(change).max())))
