"""Read a PyTorch checkpoint file without running anything in it, and port it."""

from collections.abc import Mapping
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which safetensors files may hold)
import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from checkpoints_tools.errors import CheckpointError
from checkpoints_tools.port import port
from checkpoints_tools.store import Checkpoint, sha256

_WRAPPERS = ("state_dict", "model_state_dict", "model", "net")


def convert(architecture: str, path: Path) -> Checkpoint:
    """Port a `.safetensors` file or, with torch installed, a `.pth` file."""
    return Checkpoint(architecture, port(architecture, read_state_dict(path)), sha256(path))


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    if not path.is_file():
        raise CheckpointError(f"{path} does not exist.")
    if path.suffix.lower() != ".safetensors":
        return _read_pickled(path)
    try:
        return load_file(path)
    except SafetensorError as error:
        raise CheckpointError(f"{path} is not a whole safetensors file: {error}") from error


def _read_pickled(path: Path) -> dict[str, np.ndarray]:
    try:
        import torch
    except ImportError as error:
        raise CheckpointError(
            f'Reading {path.name} needs PyTorch. In the su_jax clone, run: pip install ".[torch]"'
        ) from error
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise CheckpointError(
            f"{path} is damaged, or holds objects other than tensors, which could run code. "
            "Save the weights alone with torch.save(model.state_dict(), FILE)."
        ) from error
    if isinstance(content, Mapping):
        wrapped = (content[key] for key in _WRAPPERS if isinstance(content.get(key), Mapping))
        content = next(wrapped, content)
    if not isinstance(content, Mapping) or not all(map(torch.is_tensor, content.values())):
        raise CheckpointError(
            f"{path} holds no state dict, at the top or under {', '.join(_WRAPPERS)}."
        )
    return {key: tensor.detach().float().numpy() for key, tensor in content.items()}
