"""From the many ways to name a model, to models."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from su_jax.data.classes import IMAGENET_CLASSES
from su_jax.errors import InputError
from su_jax.models.base import Classifier, HostVictim
from su_jax.models.zoo import STANDARD_NETWORKS, load_model

Models = Any
"""A model or a name, or a list of them."""


def resolve_surrogates(models: Models) -> list[Classifier]:
    return [load_model(m) if isinstance(m, str | Path) else m for m in _as_list(models)]


def resolve_victims(models: Models) -> list[Classifier | HostVictim]:
    return resolve_surrogates(models)


def default_victims(surrogates: Sequence[Classifier], classes: int) -> list[str]:
    """The standard networks that are not surrogates, if they have the surrogates' classes."""
    taken = {surrogate.name for surrogate in surrogates}
    return [name for name in STANDARD_NETWORKS if name not in taken and classes == IMAGENET_CLASSES]


def _as_list(models: Models) -> list[Any]:
    return list(models) if isinstance(models, list | tuple) else [models]
