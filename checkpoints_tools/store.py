"""The file format of ported weights: safetensors with a versioned header."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checkpoints_tools.errors import CheckpointError
from checkpoints_tools.layouts import LAYOUTS
from checkpoints_tools.tensor_files import Header, TensorFile

FORMAT_VERSION = 2
WITH_BACKGROUND = 1001  # ImageNet's classes, and one more

Normaliser = tuple[tuple[float, ...], tuple[float, ...]]
"""The mean and the deviation."""


@dataclass(frozen=True)
class Checkpoint:
    """Ported tensors, and the SHA-256 of the file and the choices that they come from."""

    architecture: str
    tensors: dict[str, np.ndarray]
    source_sha256: str
    has_folded_norms: bool = False  # in format 1, the kernels held the batch norms' scales
    normaliser: Normaliser | None = None  # if not the architecture's own
    keeps_background: bool = False  # whether the user's labels count all of 1,001 outputs


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save(checkpoint: Checkpoint, path: Path) -> None:
    header = {
        "su_jax_format": str(FORMAT_VERSION),
        "architecture": checkpoint.architecture,
        "source_sha256": checkpoint.source_sha256,
        "has_folded_norms": str(checkpoint.has_folded_norms),
        "normaliser": json.dumps(checkpoint.normaliser),
        "keeps_background": str(checkpoint.keeps_background),
    }
    TensorFile(header, checkpoint.tensors).write(path)


def load(path: Path) -> Checkpoint:
    """Read a file that `save` wrote."""
    header, tensors = file = TensorFile.read(path, "converted weights", _check_format)
    if header["su_jax_format"] == "1":  # which had no checksum
        try:
            return _from_format_1(header["architecture"], tensors, header["source_sha256"])
        except KeyError as error:
            raise CheckpointError(f"{path} is damaged: it lacks {error}.") from error
    if not file.is_whole:
        raise CheckpointError(f"{path} is damaged: its checksum is wrong. Convert it again.")
    normaliser = json.loads(header["normaliser"])
    return Checkpoint(
        header["architecture"],
        tensors,
        header["source_sha256"],
        has_folded_norms=header["has_folded_norms"] == "True",
        normaliser=normaliser and (tuple(normaliser[0]), tuple(normaliser[1])),
        keeps_background=header["keeps_background"] == "True",
    )


def _from_format_1(architecture: str, old: dict[str, np.ndarray], source: str) -> Checkpoint:
    """Every layer had a bias. It becomes the shift of a norm that does nothing else."""
    layers, tensors = list(LAYOUTS[architecture]()), {}
    for layer in layers:
        bias = old[f"{layer.name}.bias"]
        if layer.linear:
            kernel = old[f"{layer.name}.kernel"]
            tensors[f"{layer.name}.kernel"] = kernel[0, 0] if layer.is_dense else kernel
        if layer.has_bias:
            tensors[f"{layer.name}.bias"] = np.zeros_like(bias) if layer.norm else bias
        if layer.norm:
            tensors[f"{layer.norm_name}.mean"] = np.zeros_like(bias)
            tensors[f"{layer.norm_name}.scale"] = old.get(f"{layer.name}.scale", np.ones_like(bias))
            tensors[f"{layer.norm_name}.shift"] = bias
    return Checkpoint(architecture, tensors, source, any(layer.norm for layer in layers))


def _check_format(path: Path, header: Header) -> None:
    if (version := header.get("su_jax_format")) is None:
        raise CheckpointError(
            f"{path} has not been converted. "
            f"Run: python -m checkpoints_tools ARCHITECTURE {path} OUTPUT.safetensors"
        )
    if version not in ("1", str(FORMAT_VERSION)):
        raise CheckpointError(f"{path} has format {version}. Upgrade su_jax to read it.")
