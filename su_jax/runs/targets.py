"""Targets that the data leaves open."""

import numpy as np

from su_jax.data.listing import Item


def choose_target(
    item: Item, rule: int | str, clean_logits: np.ndarray, seed: int, targeted: bool
) -> int:
    """Return the class to reach or, untargeted, to leave.

    Without a label, the class that the surrogates see in the clean image stands in for it.
    """
    label = int(clean_logits.argmax()) if item.label is None else item.label
    if not targeted:
        return label
    if item.target is not None:
        return item.target
    others = np.delete(np.arange(len(clean_logits)), label)
    if rule == "least-likely":
        return int(others[clean_logits[others].argmin()])
    return int(np.random.default_rng([seed, item.number]).choice(others))
