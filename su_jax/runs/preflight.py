"""Checks of the models against the data, before any time is spent on an attack."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from su_jax.data.dataset import Dataset
from su_jax.errors import InputError, first_few
from su_jax.measures.scoring import Scorer, Victim
from su_jax.networks.zoo import IMAGENET_CLASSES

_SAMPLE = 16
_FEWEST_TO_JUDGE = 5
_CAUSES = {
    1: "The labels look off by one: most are one too high. If the data counts its classes from 1, "
    "pass --first-class 1.",
    -1: "The labels look off by one: most are one too low. If the data counts its classes from 0, "
    "pass --first-class 0.",
    None: "The labels may be in another order, such as that of ImageNet's devkit. Classes follow "
    "the sorted wnids, or the sorted names of your own class folders.",
}
_OWN_CLASSES = {
    True: "The run's other models agree with the labels, so its classes look off by one.",
    False: "The run's other models agree with the labels, so check its preprocessing and classes.",
}


def settle_size[Model: Victim](
    dataset: Dataset, resolve: Callable[[tuple[int, ...]], list[Model]]
) -> list[Model]:
    """Return the models that `resolve` gives for a shape, and size the scanned images for them.

    Small images keep their size if the models take it. ImageNet's would, but see them poorly.
    """
    dataset.keeps_small_size = False
    if not dataset.small_size:
        return resolve((*dataset.size, 3))
    taken, failures = {}, []
    for keeps in (True, False):
        dataset.keeps_small_size = keeps
        shape = (*dataset.size, 3)
        try:
            models = resolve(shape)
            classes = {Scorer(model, 1, shape).classes for model in models}
        except Exception as error:  # a user's model can refuse a size in any way
            failures.append(error)
            continue
        taken[keeps] = models
        if IMAGENET_CLASSES not in classes:
            break
    if not taken:
        raise next((error for error in failures if isinstance(error, InputError)), failures[-1])
    dataset.keeps_small_size, models = taken.popitem()
    return models


def confirm_first_classes(dataset: Dataset, scorer: Scorer) -> None:
    """Fewer folders than a model has classes are its first ones only if it clearly agrees."""
    names, sample = dataset.class_names, _sample(dataset.items)
    if not names or len(names) == scorer.classes:
        return
    predictions = scorer.undefended(np.stack(list(map(dataset.pixels, sample)))).argmax(axis=1)
    if 2 * (agreeing := sum(predictions == [item.label for item in sample])) <= len(sample):
        raise InputError(
            f"The data has {len(names)} classes ({first_few(names)}), but {scorer.name} has "
            f"{scorer.classes}, and does not seem to have these first: it agrees on {agreeing} of "
            f"{len(sample)} images. Add an empty folder for each other class, or name the folders "
            "by their 0-based indices. If they are its first classes, pass --trust-labels."
        )


def _sample(items: Sequence[Any]) -> Sequence[Any]:
    return spread([item for item in items if item.label is not None], _SAMPLE)


def spread[T](values: Sequence[T], count: int) -> Sequence[T]:
    """At most `count` of the values, evenly spaced."""
    return values[:: max(1, len(values) // count)][:count]


def check_clean_accuracy(
    items: Sequence[Any],
    pixels: Callable[[Any], np.ndarray],
    scorers: Sequence[Scorer],
    *,
    labels_are_proven: bool = False,
) -> None:
    """Stop if a model is near chance on a sample, which means that the labels are not its own."""
    if len(sample := _sample(items)) < 2:
        return
    images = np.stack([pixels(item) for item in sample])
    for scorer in scorers:
        predictions = scorer.undefended(images).argmax(axis=1)  # a defence may rightly ruin them
        offsets = Counter(np.array([item.label for item in sample]) - predictions)
        chance = 1 / scorer.classes
        if offsets[0] / len(sample) > chance + 0.1 * (1 - chance):
            continue
        shift = next((shift for shift in (1, -1) if offsets[shift] > len(sample) / 2), None)
        if shift is None and len(sample) < _FEWEST_TO_JUDGE:
            continue
        cause = _OWN_CLASSES[bool(shift)] if labels_are_proven else _CAUSES[shift]
        raise InputError(
            f"Clean accuracy is near chance: {scorer.name} classifies {offsets[0]} of "
            f"{len(sample)} images as labelled. {cause} If the labels are right, pass "
            "--trust-labels."
        )
