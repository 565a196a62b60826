"""Between image files and [H, W, 3] bytes."""

import io
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from su_jax.errors import InputError

MAX_PIXELS = 175_000_000
_FORMATS = ("PNG", "JPEG", "AVIF", "BMP", "GIF", "PPM", "TIFF", "WEBP")
SUFFIXES = (".jfif", ".jpg", ".tif", *(f".{name.lower()}" for name in _FORMATS))

Size = tuple[int, int]
"""Height and width."""


def decode(content: bytes, size: Size | None = None) -> np.ndarray:
    """Return the image upright and in RGB, resized and centre-cropped to `size` if given."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = _as_rgb(ImageOps.exif_transpose(stored))
    except Image.DecompressionBombError:
        raise InputError(f"has more than the limit of {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise InputError(f"is not an image of a known format ({', '.join(_FORMATS)})") from None
    except InputError:
        raise
    except (OSError, SyntaxError, ValueError, ImageCms.PyCMSError) as error:
        raise InputError(f"is truncated or damaged ({error})") from error
    if size and size != (image.height, image.width):
        image = ImageOps.fit(image, (size[1], size[0]), Image.Resampling.BICUBIC)
    return np.asarray(image)


def sample_photograph_path() -> Path:
    """A public-domain portrait of Grace Hopper, which Matplotlib ships."""
    return Path(str(files("matplotlib"))) / "mpl-data" / "sample_data" / "grace_hopper.jpg"


def encode_png(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # Perturbed images barely compress, so a higher level only takes longer.
    Image.fromarray(pixels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow would clip these to 255, not scale them
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise InputError("has 32-bit pixels, whose white is unknown: save it with 8 or 16 bits")
    elif image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        srgb = ImageCms.createProfile("sRGB")
        image = (
            ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
