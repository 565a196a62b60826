"""The parts that methods are built from, and the base classes for parts of your own."""

from su_jax.parts.backward import (
    AttentionGradient,
    LinearBackward,
    SkipGradient,
    SmoothBackward,
    SoftGradient,
)
from su_jax.parts.base import Branches, Example, Exemplars, Pool, UsesPool, View, Warp
from su_jax.parts.blocks import BlockZoom
from su_jax.parts.budget import Budget
from su_jax.parts.copies import Admix, ScaleCopies
from su_jax.parts.diverse_inputs import DiverseInputs, ResizedDiverseInputs
from su_jax.parts.edits import Edit, FirstMatch, Visit, with_gradient_of, with_slope
from su_jax.parts.everywhere import Everywhere
from su_jax.parts.features import (
    ActivationDistance,
    AttentionChange,
    FeatureDistribution,
    FeatureImportance,
)
from su_jax.parts.local import LocalCrop, LocalNoise
from su_jax.parts.lookahead import EnhancedMomentum, Lookahead, Nesterov, Repeats, VarianceTuning
from su_jax.parts.losses import (
    CrossEntropy,
    FeatureSimilarity,
    Lead,
    Logit,
    Margin,
    PoincareTriplet,
    Temperature,
)
from su_jax.parts.method import Method
from su_jax.parts.mixup import FeatureMixup
from su_jax.parts.objects import ObjectRendering
from su_jax.parts.pruning import RandomPruning
from su_jax.parts.softened import DampedActivation, RampedRelu
from su_jax.parts.strength import RandomStrength
from su_jax.parts.terms import Loss, Outputs, Term
from su_jax.parts.update import DecayingUpdate, RawUpdate, Update
from su_jax.parts.window import RandomWindow, ReflectedWindow
from su_jax.pytree import static
from su_jax.sites import Site

__all__ = [
    "ActivationDistance",
    "Admix",
    "AttentionChange",
    "AttentionGradient",
    "BlockZoom",
    "Branches",
    "Budget",
    "CrossEntropy",
    "DampedActivation",
    "DecayingUpdate",
    "DiverseInputs",
    "Edit",
    "EnhancedMomentum",
    "Everywhere",
    "Example",
    "Exemplars",
    "FeatureDistribution",
    "FeatureImportance",
    "FeatureMixup",
    "FeatureSimilarity",
    "FirstMatch",
    "Lead",
    "LinearBackward",
    "LocalCrop",
    "LocalNoise",
    "Logit",
    "Lookahead",
    "Loss",
    "Margin",
    "Method",
    "Nesterov",
    "ObjectRendering",
    "Outputs",
    "PoincareTriplet",
    "Pool",
    "RampedRelu",
    "RandomPruning",
    "RandomStrength",
    "RandomWindow",
    "RawUpdate",
    "ReflectedWindow",
    "Repeats",
    "ResizedDiverseInputs",
    "ScaleCopies",
    "Site",
    "SkipGradient",
    "SmoothBackward",
    "SoftGradient",
    "Temperature",
    "Term",
    "Update",
    "UsesPool",
    "VarianceTuning",
    "View",
    "Visit",
    "Warp",
    "static",
    "with_gradient_of",
    "with_slope",
]
