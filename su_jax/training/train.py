"""Training an attack into a file, or resuming there."""

import math
import warnings
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import jax
import numpy as np

from su_jax import defaults
from su_jax.data.dataset import TARGET_RULES, Dataset
from su_jax.data.examples import Examples, ExampleSet
from su_jax.driver.compatibility import check_labels, count_classes
from su_jax.driver.prepare import default_pool, prepare, resolve_precision
from su_jax.driver.problem import Problem
from su_jax.errors import InputError
from su_jax.loading.resolve import Models
from su_jax.measures.scoring import Scorer
from su_jax.parts import Loss, Method, Pool
from su_jax.parts.base import POOL_SIZE
from su_jax.runs import provenance
from su_jax.runs.descriptions import describe
from su_jax.runs.preflight import spread
from su_jax.runs.request import Request
from su_jax.runs.workload import Workload
from su_jax.training.feed import Feed, as_batch
from su_jax.training.file import KINDS, Trained, Training
from su_jax.training.trainer import carry_out
from su_jax.training.universal import universal_method
from su_jax.validation import require_count, require_one_of

_MOST_EXAMPLES, _EXAMPLES_TRIED = 10_000, 16


def train(
    kind: str,
    data: str | Path | Dataset,
    out: str | Path,
    target: int | str,
    surrogates: Models = defaults.SURROGATE,
    *,
    method: str | Method | None = None,
    loss: str | Loss | None = None,
    examples: Examples | None = None,
    width: int | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    epsilon: float | None = None,
    norm: str = defaults.NORM,
    seed: int = defaults.SEED,
    precision: str = defaults.PRECISION,
    trust_labels: bool = False,
    progress: bool = False,
) -> Trained:
    """Train an attack on one class into the file `out`. Call again to resume, or with more steps.

    Args:
        kind: `uap`, one perturbation for all images, or `ttp`, a generator.
        data: The images to train on. They need no labels; those of the target are left out.
        target: A class, by 0-based index or name.
        method: For `uap`: a method whose views, warp, edits and similarity are used.
        loss: For `uap`. By default, the target's logit rises until it leads by 10.
        examples: For `ttp`: a dataset with images of the target. The default is `data`.
        width: For `ttp`: the generator's channels at full resolution, by default 64.
        steps: By default 2,000 for `uap` and 50,000 for `ttp`.
        batch_size: The images of a step, on all devices together. By default 32 and 20.
        learning_rate: Adam's, by default 0.005 and 0.0002.

    The other arguments are those of `run_attack`.
    """
    require_one_of("kind of trained attack", kind, KINDS)
    learner, out = KINDS[kind], Path(out).expanduser()
    is_generator = learner.learns_from_examples
    foreign = (
        {"method": method, "loss": loss} if is_generator else {"examples": examples, "width": width}
    )
    if unused := [name for name, value in foreign.items() if value is not None]:
        raise InputError(f"{kind} takes no {' and no '.join(unused)}.")
    given = zip((steps, batch_size, learning_rate, width), learner.usual, strict=True)
    numbers = _numbers(*(usual if own is None else own for own, usual in given))
    request = Request.of(Method() if method is None else method, loss, 0, None, (), False, {})
    made = request.problem.method
    recipe = universal_method(made, None if loss is None else made.loss)
    problem = Problem(recipe, epsilon, norm, True, seed, precision)
    if jax.process_count() > 1:
        raise InputError("Training runs on the devices of one host. Start it in one process.")
    earlier = Trained.load(out) if out.exists() else None

    whole = Dataset.of(data)
    dataset = _aimed(whole, target)
    workload = Workload(dataset, trust_labels=trust_labels, progress=progress)
    models = workload.surrogates(surrogates)
    shape, roster = (*dataset.size, 3), workload.roster
    classes = count_classes(models, recipe, shape)
    dataset.check(classes)
    assert isinstance(dataset.target, int)
    check_labels(problem, all_known=all(item.label is not None for item in dataset.items))
    guides = [roster.scorer(model, shape) for model in models]
    workload.check_newcomers(guides, guides[0])
    shown = None
    if is_generator:
        source, counts = whole if examples is None else examples, (_MOST_EXAMPLES, 0)
        shown = ExampleSet(
            source,
            dataset.size,
            classes,
            counts,
            only=dataset.target,
            class_names=dataset.class_names,
        )
        workload.check_examples(shown, [dataset.target], guides[0])
        _warn_of_poor_examples(shown.dataset, dataset.target, guides[0])
    if earlier and precision == "auto":
        precision = earlier.training.precision
    problem = replace(problem, precision=resolve_precision(precision, models))

    training = Training(
        kind=kind,  # type: ignore[arg-type]
        name=kind if method is None else f"{kind}-{recipe.name}",
        loss_name=None if loss is None else request.loss_name,
        method=None if is_generator else describe(recipe),
        surrogates=tuple(roster.described(model, shape) for model in models),
        sources=tuple(guide.source or guide.name for guide in guides),
        target=dataset.target,
        classes=classes,
        class_names=dataset.class_names,
        size=dataset.size,
        epsilon=problem.budget.epsilon,
        norm=norm,  # type: ignore[arg-type]
        seed=problem.seed,
        precision=problem.precision,
        images=len(dataset),
        data_sha256=provenance.data_sha256(dataset),
        examples_sha256=shown.sha256 if shown else None,
        **numbers,
    )
    if earlier:
        _require_resumable(out, earlier, training)

    def pool() -> Pool:
        items = dataset.items[:POOL_SIZE]
        return default_pool(recipe, as_batch(items, np.stack(list(map(dataset.pixels, items)))))

    feed = Feed(dataset, shown.dataset if shown else None, training.batch_size, training.seed)
    return carry_out(training, prepare(problem, models, shape, pool), feed, earlier, out, progress)


def _numbers(steps: Any, batch_size: Any, rate: Any, width: Any) -> dict[str, Any]:
    require_count("The number of steps", steps, minimum=0)
    require_count("The batch size", batch_size, minimum=1)
    if width is not None:
        require_count("The width", width, minimum=1)
    if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
        raise InputError(f"The learning rate must be a number above 0, not {rate!r}.")
    return {"steps": steps, "batch_size": batch_size, "learning_rate": rate, "width": width}


def _aimed(dataset: Dataset, target: int | str) -> Dataset:
    if target is None or target in TARGET_RULES:
        raise InputError(f"A trained attack has one target. Give a class, not {target}.")
    return dataset.variant(target=target, drop_target_class=True)


def _warn_of_poor_examples(examples: Dataset, target: int, guide: Scorer) -> None:
    images = np.stack([examples.pixels(item) for item in spread(examples.items, _EXAMPLES_TRIED)])
    if 2 * (known := np.sum(guide(images).argmax(axis=1) == target)) < len(images):
        warnings.warn(
            f"At this size, {guide.name} sees the target in {known} of {len(images)} examples. The "
            "generator learns to imitate its outputs on them, so give better or larger ones.",
            stacklevel=3,
        )


def _require_resumable(out: Path, earlier: Trained, training: Training) -> None:
    found = list(earlier.training.differences(training))
    if earlier.step > training.steps:
        found.append(f"it has taken {earlier.step} steps, which is more than {training.steps}")
    if found:
        raise InputError(
            "\n  ".join([f"{out} was trained with other settings or data:", *found])
            + "\nRepeat the original command to resume it, or choose a new file."
        )
