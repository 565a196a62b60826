"""Safetensors files with a checksum, which no reader ever sees half written."""

import json
import os
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from checkpoints_tools.errors import CheckpointError

Header = dict[str, str]

_CHECKSUM = "crc32"  # which finds damage, and is quick enough for every start


class TensorFile(NamedTuple):
    header: Header
    tensors: dict[str, np.ndarray]

    @classmethod
    def read(
        cls, path: Path, kind: str, check_header: Callable[[Path, Header], None] | None = None
    ) -> Self:
        """`kind` says in an error what the file should be. The header is checked first."""
        try:
            with safe_open(path, "numpy") as file:
                header, names = file.metadata() or {}, file.keys()
                if check_header:
                    check_header(path, header)
                return cls(header, {name: file.get_tensor(name) for name in names})
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"Cannot read {path} as {kind}: {error}") from error

    @property
    def is_whole(self) -> bool:
        return self.header.get(_CHECKSUM) == self._checksum()

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{uuid.uuid4().hex}.partial")
        try:
            contiguous = {name: np.asarray(x, order="C") for name, x in self.tensors.items()}
            save_file(contiguous, partial, {**self.header, _CHECKSUM: self._checksum()})
            with partial.open("r+b") as file:
                os.fsync(file.fileno())  # or a power cut could leave an empty file in its place
            partial.replace(path)
        except SafetensorError as error:
            raise CheckpointError(f"Cannot write {path}: {error}") from error
        finally:
            partial.unlink(missing_ok=True)

    def _checksum(self) -> str:
        header = {key: value for key, value in self.header.items() if key != _CHECKSUM}
        layout = {name: (str(tensor.dtype), tensor.shape) for name, tensor in self.tensors.items()}
        crc = zlib.crc32(json.dumps([header, layout], sort_keys=True).encode())
        for name in sorted(self.tensors):
            crc = zlib.crc32(np.ascontiguousarray(self.tensors[name]).data, crc)
        return f"{crc:08x}"
