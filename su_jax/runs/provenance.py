"""What run.json says about a run's data and machine."""

import hashlib
import json
import platform
import sys
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from su_jax.data.dataset import Dataset
from su_jax.hardware import local_devices
from su_jax.runs.settings import Environment

_TORCH_EXTRA = ("torch", "torchvision", "timm", "transformers")


def describe_inputs(dataset: Dataset) -> dict[str, str]:
    return {item.id: f"{dataset.sha256(item)} {item.label} {item.target}" for item in dataset.items}


def describe_data(dataset: Dataset) -> dict[str, Any]:
    return {
        **dataset.selection,
        "target": dataset.target,
        "size": dataset.size,
        "images": len(dataset),
        "class_names": dataset.class_names,
        "listing_sha256": dataset.listing_sha256,
        "data_sha256": data_sha256(dataset),
    }


def data_sha256(dataset: Dataset) -> str:
    return hashlib.sha256(json.dumps(describe_inputs(dataset)).encode()).hexdigest()


def describe_environment(batch_size: int, backend: str | None = None) -> Environment:
    devices = local_devices()
    packages = ["su-jax", "jax", "jaxlib", "flax", "optax", "numpy", "pillow"]
    packages += [name for name in _TORCH_EXTRA if name in sys.modules]
    return Environment(
        versions={"python": platform.python_version(), **{p: _version(p) for p in packages}},
        device=f"{devices[0].platform}: {devices[0].device_kind}",
        devices=len(devices),
        batch_size=batch_size,
        backend=backend,
    )


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:  # run from a source tree
        return None
