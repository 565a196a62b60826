"""CFM and FTM, which disturb the surrogate's own activations."""

from itertools import count
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from su_jax.models.base import Classifier
from su_jax.parts.base import UsesPool, require_within
from su_jax.pytree import static

Sites = tuple[Array, ...]
"""An array for each site of a surrogate, in the order in which a pass meets them."""

_TUNING_SCALE = 0.01


class Blend(NamedTuple):
    fired: Array  # for each site
    partners: Array  # for each site, an image of the pool
    weights: Array  # for each channel of each site


class FeatureMixup(UsesPool):
    """CFM (Byun et al. 2023): now and then, blend a site's output with that of a clean image.

    The sites are the dense layers, and the convolutions whose output is at most a quarter as wide
    as the input. With `tuned`, this is FTM (Liang et al. 2025): each site also adds a small
    tensor, which learns to hinder the attack.
    """

    probability: float = 0.1
    strength: float = 0.75
    tuned: bool = static(default=False)

    def check(self) -> None:
        require_within("The mixup's probability", self.probability, 0, 1)
        require_within("The mixup's strength", self.strength, 0, 1)

    def clean_outputs(self, surrogate: Classifier, shape: tuple[int, ...]) -> Sites:
        """Run the pool at the `shape` that the surrogate will see. Each is [images, ...]."""

        def outputs_of(image: Array) -> Sites:
            outputs = []

            def keep(output: Array) -> Array:
                if _is_site(output, shape):
                    outputs.append(output[0])
                return output

            surrogate.with_outputs_edited(keep)(jax.image.resize(image, shape, "bilinear")[None])
            return tuple(outputs)

        assert self.pool is not None
        return lax.map(outputs_of, self.pool.images)

    def first_tensors(self, clean: Sites) -> Sites:
        return tuple(jnp.zeros(site.shape[1:], jnp.float32) for site in clean if self.tuned)

    def sample(self, key: Array, clean: Sites) -> Blend:
        fire_key, partner_key, weight_key = jax.random.split(key, 3)
        channels = sum(site.shape[-1] for site in clean)
        return Blend(
            jax.random.uniform(fire_key, (len(clean),), jnp.float32) < self.probability,
            jax.random.randint(partner_key, (len(clean),), 0, len(clean[0])),
            self.strength * jax.random.uniform(weight_key, (channels,), jnp.float32),
        )

    def apply(
        self,
        draw: Blend,
        surrogate: Classifier,
        shape: tuple[int, ...],
        clean: Sites,
        tensors: Sites,
    ) -> Classifier:
        """Return the surrogate as it is for one pass. All branches share the draw."""
        weights = jnp.split(draw.weights, np.cumsum([site.shape[-1] for site in clean[:-1]]))
        numbers = count()

        def blend(output: Array) -> Array:
            if not _is_site(output, shape):
                return output
            site = next(numbers)
            fired, current = draw.fired[site], output.astype(jnp.float32)
            if self.tuned:
                current += _scaled_to(current, tensors[site], fired)
            weight = jnp.where(fired, weights[site], 0)
            partner = lax.dynamic_index_in_dim(clean[site], draw.partners[site])
            return ((1 - weight) * current + weight * partner).astype(output.dtype)

        return surrogate.with_outputs_edited(blend)


def _is_site(output: Array, shape: tuple[int, ...]) -> bool:
    return output.ndim == 2 or 4 * output.shape[2] <= shape[1]


def _scaled_to(output: Array, tensor: Array, fired: Array) -> Array:
    """FTM's addition to each branch. The tensor has a gradient only where its site fired."""
    sizes = jnp.sqrt(jnp.square(output).sum(tuple(range(1, output.ndim)), keepdims=True))
    factor = _TUNING_SCALE * sizes / (jnp.linalg.norm(tensor.ravel()) + 1e-7)
    return lax.stop_gradient(factor) * jnp.where(fired, tensor, lax.stop_gradient(tensor))
