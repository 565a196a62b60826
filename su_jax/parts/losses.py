"""Classification losses, and SU's feature similarity."""

import jax.numpy as jnp
import optax
from jax import Array

from su_jax.parts.base import Loss, Part, require_within
from su_jax.pytree import static


class Logit(Loss):
    """Minus the target's logit (Zhao et al. 2021)."""

    def __call__(self, logits: Array, target: Array) -> Array:
        return -logits[target]


class CrossEntropy(Loss):
    def __call__(self, logits: Array, target: Array) -> Array:
        return optax.softmax_cross_entropy_with_integer_labels(logits, target)


class FeatureSimilarity(Part):
    """Minus `weight` times the cosine between the global and the local branch's features."""

    weight: float = 1e-3
    layer: int = static(default=3)

    def check(self) -> None:
        require_within("The similarity weight", self.weight, 0, 1e9)

    @property
    def site(self) -> str:
        return f"layer{self.layer}"

    def __call__(self, features: Array) -> Array:
        whole, local = features[:2].reshape(2, -1).astype(jnp.float32)
        # The epsilon is a floor on each norm, so it only acts on features that are all zero.
        return -self.weight * optax.cosine_similarity(whole, local, epsilon=1e-8)
