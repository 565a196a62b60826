"""Recorded PyTorch outputs and the NIPS 2017 photographs, which live beside the clone."""

import functools
import os
from pathlib import Path

import numpy as np
from PIL import Image

import su_jax

ROOT = Path(__file__).parents[1]
FOLDER = Path(os.environ.get("SU_JAX_REFERENCE", ROOT.parent / "shared"))
RECORDED = FOLDER / "recorded"
NIPS = FOLDER / "nips2017"

pretrained = functools.cache(su_jax.load_model)


def photograph(image_id):
    with Image.open(NIPS / "images" / f"{image_id}.png") as image:
        return np.asarray(image.convert("RGB")) / np.float32(255)


def relative_error(found, expected):
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
