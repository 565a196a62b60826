"""Checking and scoring another tool's images, as a run."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from su_jax import defaults
from su_jax.data.dataset import Dataset
from su_jax.data.images import SUFFIXES, decode
from su_jax.data.listing import Item, file_stem
from su_jax.driver.problem import Problem
from su_jax.errors import InputError, raise_all
from su_jax.loading.resolve import Models
from su_jax.networks.zoo import STANDARD_NETWORKS
from su_jax.parts import Budget, Method
from su_jax.parts.budget import LInfinity, whole_levels
from su_jax.runs import provenance
from su_jax.runs.draft import Draft
from su_jax.runs.folder import Record, Run
from su_jax.runs.pipeline import Loaded, loaded_batches
from su_jax.runs.preflight import settle_size
from su_jax.runs.settings import CLEAN, FINAL, Settings, Step
from su_jax.runs.workload import Workload
from su_jax.runs.writer import require_run_or_empty
from su_jax.streaming import map_ahead


def evaluate_folder(
    folder: str | Path,
    data: str | Path | Dataset,
    out: str | Path,
    victims: Models = STANDARD_NETWORKS,
    *,
    epsilon: float | None = None,
    norm: str = defaults.NORM,
    targeted: bool = True,
    batch_size: int | None = None,
    trust_labels: bool = False,
    progress: bool = False,
) -> Run:
    """Check another tool's images against their clean `data`, and score them as a run in `out`."""
    problem = Problem(Method(), epsilon, norm, targeted)
    out = Path(out).expanduser()
    require_run_or_empty(out)
    workload = Workload(data, batch_size=batch_size, trust_labels=trust_labels, progress=progress)
    dataset, roster = workload.dataset, workload.roster
    dataset.scan(progress)
    models = settle_size(dataset, partial(roster.victims, victims))
    scorers = roster.scorers(models, (*dataset.size, 3))
    dataset.check(scorers[0].classes, targeted=targeted)
    classes = {item.id: item.target if targeted else item.label for item in dataset.items}
    aims = {image_id: aim for image_id, aim in classes.items() if aim is not None}
    if len(aims) < len(classes):
        needed = "a target, in its label file or from --target" if targeted else "a label"
        raise InputError(f"To be scored, each image of {dataset.source} needs {needed}.")
    files, digest = _matching_files(Path(folder).expanduser(), dataset, problem.budget)
    workload.check_newcomers(scorers, scorers[0])
    settings = Settings(
        method_name="another tool",
        eval_at=(FINAL,),
        epsilon=problem.budget.epsilon,
        norm=norm,
        targeted=problem.targeted,
        classes=scorers[0].classes,
        adversarial_sha256=digest,
        **provenance.describe_data(dataset),
    )

    def load(item: Item) -> Loaded:
        images: dict[Step, np.ndarray] = {
            CLEAN: dataset.pixels(item),
            FINAL: decode(files[item.id].read_bytes()),
        }
        return Record(item.id, item.label, aims[item.id]), images

    batches_of = partial(loaded_batches, load, size=scorers[0].layout.size, progress=progress)
    return Draft(workload, out, settings, scorers).write(batches_of)


def _matching_files(folder: Path, dataset: Dataset, budget: Budget) -> tuple[dict[str, Path], str]:
    """Return each id's file, which is within the budget, and a digest of them all."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    by_stem = defaultdict(list)
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SUFFIXES:
            relative = PurePosixPath(path.relative_to(folder).as_posix())
            for name in {relative.stem, str(relative.with_suffix("")), str(relative)}:
                by_stem[name].append(path)
    candidates = [by_stem[item.id] or by_stem[file_stem(item.id)] for item in dataset.items]
    pairs = list(zip(dataset.items, candidates, strict=True))
    digest, problems, farthest = hashlib.sha256(), [], 0.0
    inspected = map_ahead(partial(_inspect, dataset, budget), pairs)
    for item, (found, distance) in zip(dataset.items, inspected, strict=True):
        farthest = max(farthest, distance)
        if isinstance(found, str):
            problems.append(f"{item.id}: {found}")
        else:
            digest.update(found)
    try:
        raise_all(folder, problems)
    except InputError as error:
        raise InputError(f"{error}{_wider_budget(budget, farthest)}") from None
    return {item.id: paths[0] for item, paths in pairs}, digest.hexdigest()


def _inspect(
    dataset: Dataset, budget: Budget, pair: tuple[Item, Sequence[Path]]
) -> tuple[bytes | str, float]:
    """Return an adversarial image's digest or what is wrong, and its distance if over budget."""
    item, paths = pair
    if len(paths) != 1:
        return f"has {len(paths)} images of its name" if paths else "is missing", 0
    try:
        adversarial = decode(paths[0].read_bytes())
    except InputError as error:
        return str(error), 0
    if adversarial.shape[:2] != dataset.size:
        sides = (*adversarial.shape[:2], *dataset.size)
        sizes = "is {} x {}, but its clean image is {} x {}.".format(*sides)
        return f"{sizes} Give the clean images at the size that was attacked.", 0
    clean = dataset.pixels(item)
    if budget.admits(clean, adversarial):
        return hashlib.sha256(adversarial.tobytes()).digest(), 0
    distance = budget.distance(clean, adversarial)
    found, allowed = f"{distance:.4g}", f"{budget.epsilon:g}"
    if isinstance(budget, LInfinity):
        found, allowed = f"{whole_levels(distance)} grey levels", f"{whole_levels(budget.epsilon)}"
    return f"differs from its clean image by {found}, over the budget of {allowed}", distance


def _wider_budget(budget: Budget, farthest: float) -> str:
    is_in_levels = isinstance(budget, LInfinity)
    least = f"{whole_levels(farthest)}/255" if is_in_levels else f"{farthest + 0.005:.2f}"
    return f"\nThe least budget that admits them is --epsilon {least}." if farthest else ""
