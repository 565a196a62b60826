"""Applying a trained attack to a dataset, as an ordinary run."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import Array

from checkpoints_tools import CheckpointError
from su_jax.data.dataset import Dataset
from su_jax.data.listing import Item
from su_jax.driver.compatibility import shared_class_count
from su_jax.driver.layout import Layout, joined
from su_jax.errors import InputError
from su_jax.loading.resolve import Models, default_victims
from su_jax.measures.scoring import Scorer
from su_jax.models.base import Classifier
from su_jax.parts import Budget
from su_jax.parts.budget import batch_to_grid
from su_jax.pixels import to_bytes, to_floats
from su_jax.progress import progress_bar
from su_jax.pytree import Shape
from su_jax.runs import provenance
from su_jax.runs.draft import Draft
from su_jax.runs.folder import Record, Run
from su_jax.runs.pipeline import Batch
from su_jax.runs.roster import Roster
from su_jax.runs.settings import CLEAN, FINAL, Settings, TrainedAttack
from su_jax.runs.workload import Workload
from su_jax.runs.writer import require_run_or_empty
from su_jax.streaming import map_ahead
from su_jax.training.file import KINDS, Trained, Training
from su_jax.training.learner import Learner, within


def run_trained(
    trained: str | Path | Trained,
    data: str | Path | Dataset,
    out: str | Path,
    victims: Models | None = None,
    *,
    batch_size: int | None = None,
    shard: tuple[int, int] = (0, 1),
    trust_labels: bool = False,
    progress: bool = False,
) -> Run:
    """Apply what `train` made to every image of `data`, score it, and save it in `out`.

    The target, the budget and by default the size are the training's. Its surrogates are scored
    too, if their names load them. The other arguments are those of `run_attack`.
    """
    trained = trained if isinstance(trained, Trained) else Trained.load(trained)
    training, out = trained.training, Path(out).expanduser()
    if trained.step < training.steps:
        raise InputError(
            f"The training has taken {trained.step} of {training.steps} steps. Repeat its command "
            f"to finish it, or with --steps {trained.step} to end it there."
        )
    require_run_or_empty(out)
    dataset = _fitted(Dataset.of(data), training)
    workload = Workload(dataset, shard, batch_size, trust_labels=trust_labels, progress=progress)
    dataset.scan(progress)
    dataset.check(training.classes)
    if dataset.class_names and training.class_names not in (None, dataset.class_names):
        raise InputError(f"{dataset.source} has other classes than the attack was trained on.")
    scorers = _scorers(training, victims, workload.roster, (*dataset.size, 3))
    workload.check_newcomers(scorers, scorers[0])
    settings = Settings(
        method_name=training.name,
        loss_name=training.loss_name,
        surrogates=training.surrogates,
        trained=TrainedAttack(sha256=trained.sha256, steps=trained.step, images=training.images),
        eval_at=(FINAL,),
        targeted=True,
        **training.model_dump(include={"epsilon", "norm", "seed", "classes"}),
        **provenance.describe_data(dataset),
    )
    return Draft(workload, out, settings, scorers).write(partial(_batches, trained, workload))


def _fitted(dataset: Dataset, training: Training) -> Dataset:
    dataset.number_classes(training.classes)  # `check` reports any problem
    if dataset.target_was_given and dataset.target != training.target:
        raise InputError(
            f"The attack was trained for class {training.target}, not {dataset.target}."
        )
    size = dataset.given_size or training.size
    if size != training.size and not KINDS[training.kind].takes_any_size:
        raise InputError(
            "The perturbation is {} x {}, so the images must be.".format(*training.size)
        )
    return dataset.variant(size=size, target=training.target)


def _scorers(training: Training, victims: Models, roster: Roster, shape: Shape) -> list[Scorer]:
    own = {surrogate.name: surrogate.identity for surrogate in training.surrogates}
    given = [] if victims is None else roster.victims(victims, shape)
    sources = dict(zip((each.name for each in training.surrogates), training.sources, strict=True))
    absent = [name for name in own if name not in {victim.name for victim in given}]
    loaded = [model for name in absent for model in _reloaded(name, sources[name], roster, shape)]
    if victims is None:
        given = roster.victims(default_victims(loaded, training.classes), shape)
    scorers = roster.scorers([*loaded, *given], shape)
    shared_class_count(
        [("the trained attack", training.classes), (scorers[0].name, scorers[0].classes)]
    )
    for scorer in scorers:
        if scorer.name in own and not own[scorer.name].shares_network(scorer.identity):
            raise InputError(
                f"The attack was trained on another {scorer.name}. "
                "Give this one a name of its own, with su_jax.wrap(model, name=...)."
            )
    return scorers


def _reloaded(name: str, source: str, roster: Roster, shape: Shape) -> list[Classifier]:
    with suppress(InputError, CheckpointError):
        if ".py:" not in source:  # a file from elsewhere must not get code run
            return roster.surrogates(source, shape)
    warnings.warn(f"The surrogate {name} is not scored. Add it to the victims.", stacklevel=2)
    return []


def _batches(trained: Trained, workload: Workload, items: Sequence[Item]) -> Iterator[Batch]:
    dataset, training = workload.dataset, trained.training
    layout = Layout(len(workload.items), workload.roster.batch_size, (*dataset.size, 3))
    shared = layout.replicate((trained.weights, training.budget))
    program = jax.jit(partial(_perturbed, KINDS[training.kind]))
    loaded = batched(map_ahead(dataset.pixels, items, ahead=layout.size), layout.size)
    with progress_bar("Attacking", len(items), shown=workload.progress) as tick:
        for batch, pixels in zip(batched(items, layout.size), loaded, strict=True):
            clean = np.stack(pixels)
            lanes = [(*shared, lane) for lane in layout.split(to_floats(clean))]
            images = to_bytes(joined(layout.run(program, lanes), len(batch)))
            records = [
                Record(
                    i.id, i.label, training.target, trained_on=trained.has_seen(dataset.sha256(i))
                )
                for i in batch
            ]
            yield Batch(records, {CLEAN: clean, FINAL: images})
            tick(len(batch))


def _perturbed(kind: type[Learner], weights: Any, budget: Budget, images: Array) -> Array:
    deltas = within(budget, images, kind.perturbations(weights, images))
    return batch_to_grid(budget, images, deltas)
