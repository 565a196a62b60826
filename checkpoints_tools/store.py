"""The file format of ported weights: safetensors with a versioned header."""

import hashlib
import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from checkpoints_tools.errors import CheckpointError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    """Ported tensors, and the SHA-256 of the file that they were ported from."""

    architecture: str
    tensors: dict[str, np.ndarray]
    source_sha256: str


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def save(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` so that no reader ever sees half a file."""
    header = {
        "su_jax_format": str(FORMAT_VERSION),
        "architecture": checkpoint.architecture,
        "source_sha256": checkpoint.source_sha256,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        save_file(checkpoint.tensors, partial, header)
        partial.replace(path)
    except SafetensorError as error:
        raise CheckpointError(f"Cannot write {path}: {error}") from error
    finally:
        partial.unlink(missing_ok=True)


def load(path: Path) -> Checkpoint:
    """Read a file that `save` wrote."""
    try:
        with safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            _check_format(path, header.get("su_jax_format"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"Cannot read {path} as converted weights: {error}") from error
    return Checkpoint(header["architecture"], tensors, header["source_sha256"])


def _check_format(path: Path, version: str | None) -> None:
    if version is None:
        raise CheckpointError(
            f"{path} has not been converted. "
            f"Run: python -m checkpoints_tools ARCHITECTURE {path} OUTPUT.safetensors"
        )
    if version != str(FORMAT_VERSION):
        raise CheckpointError(f"{path} has format {version}. Upgrade su_jax to read it.")
