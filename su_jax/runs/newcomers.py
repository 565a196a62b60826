"""Checks of the victims that a run has not had yet, on a sample of its clean images."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy  # its submodules load on first use

from su_jax.adapters.outputs import as_logits
from su_jax.adapters.pytorch.model import Converted
from su_jax.adapters.victims import TorchVictim
from su_jax.data.listing import Item
from su_jax.errors import InputError
from su_jax.loading.vetting import unknown_normalisation
from su_jax.measures.scoring import Scorer
from su_jax.models.preprocess import IMAGENET
from su_jax.pixels import to_floats
from su_jax.runs.folder import Record, Run
from su_jax.runs.preflight import check_clean_accuracy, spread
from su_jax.runs.settings import CLEAN

_SAMPLE, _FEWEST_TO_JUDGE = 32, 3
# Normalising cut two ResNets' losses to under 0.8. Doing it twice raised them to over 1.4.
_CLEARLY_LOWER = 0.85
_USUAL_NORMALISATIONS = ((IMAGENET.mean, IMAGENET.std), (0.5, 0.5))


def check_against_run(
    run: Run, whole: Sequence[str], scorers: Sequence[Scorer], *, trust_labels: bool
) -> None:
    """The checks that a run's first models got. Labels that none of those gets right are moot."""
    if not scorers:
        return
    records = [record for record in map(run.record, spread(whole, _SAMPLE)) if record]

    def clean(record: Record) -> np.ndarray:
        return run.checked_image(record, CLEAN)

    def seen(record: Record) -> list[int]:
        return [record.prediction(victim, CLEAN) for victim in record.scores]

    are_labels_met = sum(record.label in seen(record) for record in records) > len(records) / 4
    check_normalisation(records, clean, scorers, lambda record: seen(record)[0])
    if are_labels_met and not trust_labels:
        check_clean_accuracy(records, clean, scorers, labels_are_proven=True)


def check_normalisation[Labelled: (Item, Record)](
    items: Sequence[Labelled],
    pixels: Callable[[Labelled], np.ndarray],
    scorers: Sequence[Scorer],
    likely_class: Callable[[Labelled], int],
) -> None:
    """Stop if a PyTorch module that is fed raw pixels does clearly better on normalised ones."""
    unknown = [
        model.as_victim() if isinstance(model, Converted) else model
        for model in (scorer.network for scorer in scorers)
        if isinstance(model, TorchVictim | Converted) and not model.is_normalisation_known
    ]
    if not (unknown and items):
        return
    sample = spread(items, _SAMPLE)
    images = to_floats(np.stack([pixels(item) for item in sample]))
    labels = np.array([likely_class(item) if item.label is None else item.label for item in sample])

    def right_and_loss(victim: TorchVictim) -> tuple[int, float]:
        logits = as_logits(victim(images))
        loss = -scipy.special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels].mean()
        return int((logits.argmax(axis=1) == labels).sum()), float(loss)

    for victim in unknown:
        right, loss = right_and_loss(victim)
        for mean, std in _USUAL_NORMALISATIONS:
            normalised = victim.preprocessed(victim.preprocess.overridden(None, mean, std))
            try:
                better, lower = right_and_loss(normalised)
            except (InputError, AssertionError, ValueError):  # it insists on [0, 1]
                break
            is_no_worse = better >= max(right, len(labels) / 2)
            if is_no_worse and lower < _CLEARLY_LOWER * loss and len(labels) >= _FEWEST_TO_JUDGE:
                symptom = (
                    f"does better on normalised pixels ({better} of {len(labels)} right with a "
                    f"loss of {lower:.2f}, against {right} and {loss:.2f})"
                )
                raise unknown_normalisation(victim, symptom)
