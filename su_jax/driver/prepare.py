"""From a caller's models and arrays to the loop's checked inputs."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from su_jax.driver import checks, devices
from su_jax.driver.budget import to_floats
from su_jax.driver.state import Setup
from su_jax.errors import InputError
from su_jax.models.base import Classifier
from su_jax.parts import Example, Method
from su_jax.parts.base import NO_LABEL


def prepare_setup(
    surrogates: Sequence[Classifier],
    method: Method,
    *,
    epsilon: float,
    seed: int,
    targeted: bool,
    precision: str,
    platform: str | None = None,
) -> Setup:
    """Freeze the surrogates, and give every number one type so that no value recompiles."""
    checks.check_epsilon(epsilon)
    if not isinstance(seed, jax.Array):
        checks.require_count("The seed", seed, minimum=0, maximum=2**32 - 1)
    method = jax.tree.map(lambda x: np.float32(x) if isinstance(x, Real) else x, method)
    precision = devices.resolve_precision(precision, surrogates)
    platform = platform or devices.local_devices()[0].platform
    return Setup(
        tuple(_freeze(surrogate, precision, platform) for surrogate in surrogates),
        method,
        jnp.asarray(epsilon, jnp.float32),
        jax.random.key(seed),
        bool(targeted),
    )


@partial(jax.jit, static_argnums=(1, 2))
def _freeze(surrogate: Classifier, precision: str, platform: str) -> Classifier:
    return surrogate.frozen(precision, platform)


def count_classes(surrogates: Sequence[Classifier], method: Method, shape: tuple[int, ...]) -> int:
    """Check that the surrogates suit the method and each other, and return their class count."""
    if not surrogates:
        raise InputError("There is no surrogate. Pass a model, or a list of models.")
    counts = []
    for surrogate in surrogates:
        logits, features = surrogate.output_shapes(shape)
        if method.similarity and method.similarity.site not in features:
            raise InputError(
                f"SU compares the features of {method.similarity.site}, but {surrogate.name} has "
                f"{', '.join(features) or 'no feature layer: name one with su_jax.wrap'}."
            )
        counts.append((surrogate.name, logits.shape[-1]))
    return shared_class_count(counts)


def shared_class_count(counts: Sequence[tuple[str, int]]) -> int:
    if len({count for _, count in counts}) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts)
        raise InputError(
            f"The models disagree on the number of classes: {listed}. "
            "If one has a background class first, drop it with logits[:, 1:]."
        )
    return counts[0][1]


def prepare_examples(
    images: Any, targets: Any, labels: Any, ids: Any, *, classes: int, targeted: bool
) -> Example:
    """Check the classes and ids that go with checked `images`."""
    count = len(images)
    targets = checks.checked_integers("targets", targets, count, classes)
    ids = np.arange(count) if ids is None else checks.checked_integers("ids", ids, count, 2**32)
    if labels is None:
        labels = np.full(count, NO_LABEL) if targeted else targets
    else:
        labels = checks.checked_integers("labels", labels, count, classes)
        if not (checks.is_traced(targets) or checks.is_traced(labels)):
            _check_targets_against_labels(targets, labels, targeted)
    return Example(
        to_floats(images), targets.astype(np.int32), labels.astype(np.int32), ids.astype(np.uint32)
    )


def _check_targets_against_labels(targets: np.ndarray, labels: np.ndarray, targeted: bool) -> None:
    if len(wrong := np.flatnonzero((targets == labels) == targeted)):
        raise InputError(
            f"The target equals the true label for images {wrong[:10].tolist()}."
            if targeted
            else "In an untargeted attack, targets are the true classes to leave, "
            f"but they differ from the labels for images {wrong[:10].tolist()}."
        )
