"""Named models' weights and proven graphs on disk, so that a second use needs no PyTorch."""

import hashlib
import json
import re
import shutil
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints_tools import CheckpointError
from checkpoints_tools.fetch import cache_dir
from checkpoints_tools.tensor_files import TensorFile

Arrays = dict[str, np.ndarray]


class Cache:
    """A damaged entry counts as missing, and one that cannot be written is left out."""

    def __init__(self, name: str) -> None:
        code = sorted(
            [*Path(__file__).parent.glob("*.py"), *Path(__file__).parents[1].glob("torch_*")]
        )
        key = hashlib.sha256(repr([name, _origin(name), _versions()]).encode())
        key.update(b"".join(path.read_bytes() for path in code))
        label = re.sub(r"[^\w.-]", "-", name)[:200]
        self.folder = cache_dir() / "converted" / label / key.hexdigest()[:16]

    def read(self, entry: str) -> tuple[Any, Arrays] | None:
        with suppress(CheckpointError):
            file = TensorFile.read(self.folder / f"{entry}.safetensors", "a cached conversion")
            if file.is_whole:
                return json.loads(file.header["facts"]), file.tensors
        return None

    def write(self, entry: str, facts: Any, arrays: Arrays) -> None:
        file = TensorFile({"facts": json.dumps(facts)}, arrays)
        with suppress(OSError, CheckpointError):
            file.write(self.folder / f"{entry}.safetensors")

    def clear(self) -> None:
        """Remove what any version has stored for this name, so that old copies do not pile up."""
        shutil.rmtree(self.folder.parent, ignore_errors=True)


def _versions() -> list[str]:
    versions = []
    for package in ("jax", "torch", "torchvision", "timm", "transformers"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return versions


def _origin(name: str) -> Any:
    """What changes when the files behind a name do: a folder's dates, or a download's revision."""
    from huggingface_hub import try_to_load_from_cache  # slow to import

    library, _, place = name.partition(":")
    place = re.sub(r"^(local-dir|hf[-_]hub):", "", place)
    if Path(place).is_dir():
        paths = sorted(filter(Path.is_file, Path(place).resolve().iterdir()))
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    repository = place if "/" in place else f"{library}/{place}"
    files = ("config.json", "model.safetensors")
    with suppress(ValueError):  # not a repository's name
        found = [try_to_load_from_cache(repository, file) for file in files]
        return [path for path in found if isinstance(path, str)]
    return []
