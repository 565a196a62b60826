"""Read a PyTorch checkpoint file without running anything in it."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which safetensors files may hold)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from checkpoints_tools.errors import CheckpointError

_DEEPEST = 4  # a pickled dictionary may hold itself
_BOOKKEEPING = (
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{c}.multiarray.{n}" for c in ("core", "_core") for n in ("scalar", "_reconstruct")),
    *(f"pathlib.{m}{n}" for m in ("", "_local.") for n in ("PosixPath", "WindowsPath")),
)


class _Unread:
    """Stands in for what training scripts save beside the weights, so that none of it is built."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Return every tensor. In a name, a slash follows the key of each dictionary around it."""
    if not path.is_file():
        raise CheckpointError(f"{path} does not exist.")
    if path.suffix.lower() != ".safetensors":
        return dict(_flattened(_unpickled(path)))
    try:
        return load_file(path)
    except SafetensorError as error:
        raise CheckpointError(f"{path} is not a whole safetensors file: {error}") from error


def _unpickled(path: Path) -> Any:
    try:
        import torch
    except ImportError as error:
        raise CheckpointError(
            f'Reading {path.name} needs PyTorch. In the su_jax clone, run: pip install ".[torch]"'
        ) from error
    allowed = [Namespace, (Namespace, "types.SimpleNamespace")]
    try:
        with torch.serialization.safe_globals([*allowed, *((_Unread, n) for n in _BOOKKEEPING)]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # a damaged pickle can raise nearly anything
        if "not in the zipfile format" in str(error):
            raise CheckpointError(
                f"{path} is damaged, or has the format of PyTorch before 1.6, which cannot be read "
                "safely. If you trust it, save it again with "
                "torch.save(torch.load(FILE, map_location='cpu', weights_only=False), NEW_FILE)."
            ) from error
        named = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"holds {named[1]}" if named else "is damaged, or holds objects other than tensors"
        raise CheckpointError(
            f"{path} {cause}, which could run code. "
            "Save the weights alone with torch.save(model.state_dict(), FILE)."
        ) from error


def _flattened(content: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, np.ndarray]]:
    import torch

    entries = vars(content) if isinstance(content, Namespace) else content
    if not isinstance(entries, Mapping) or depth > _DEEPEST:
        return
    for key, value in entries.items():
        if torch.is_tensor(value):
            yield f"{prefix}{key}", value.detach().float().numpy()
        elif isinstance(value, list | tuple) and value and {*map(type, value)} <= {int, float}:
            yield f"{prefix}{key}", np.array(value)  # such as a training script's mean
        elif isinstance(key, str):  # an optimiser numbers its own
            yield from _flattened(value, f"{prefix}{key}/", depth + 1)
