"""Fetch, verify and port PyTorch checkpoints to su_jax's layout, with NumPy alone."""

from checkpoints_tools.errors import CheckpointError
from checkpoints_tools.fetch import load_pretrained
from checkpoints_tools.layouts import ARCHITECTURES
from checkpoints_tools.port import port
from checkpoints_tools.store import Checkpoint, load, save

__all__ = [
    "ARCHITECTURES",
    "Checkpoint",
    "CheckpointError",
    "load",
    "load_pretrained",
    "port",
    "save",
]
