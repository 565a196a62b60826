"""The parts that methods are built from, and the base classes for parts of your own."""

from su_jax.parts.base import Branches, Example, Loss, Pool, View, Warp
from su_jax.parts.copies import Admix, EnhancedMomentum, ScaleCopies
from su_jax.parts.diverse_inputs import DiverseInputs
from su_jax.parts.local import LocalCrop, LocalNoise
from su_jax.parts.losses import CrossEntropy, FeatureSimilarity, Logit
from su_jax.parts.method import Method
from su_jax.parts.objects import ObjectRendering
from su_jax.parts.update import Update
from su_jax.pytree import static

__all__ = [
    "Admix",
    "Branches",
    "CrossEntropy",
    "DiverseInputs",
    "EnhancedMomentum",
    "Example",
    "FeatureSimilarity",
    "LocalCrop",
    "LocalNoise",
    "Logit",
    "Loss",
    "Method",
    "ObjectRendering",
    "Pool",
    "ScaleCopies",
    "Update",
    "View",
    "Warp",
    "static",
]
