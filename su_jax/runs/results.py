"""A run's successes, as rates."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from su_jax.data.classes import class_name
from su_jax.errors import InputError, first_few
from su_jax.measures.statistics import Rate
from su_jax.runs import integrity
from su_jax.runs.folder import Run, RunLike
from su_jax.runs.matching import are_parts_of_one_run
from su_jax.runs.outcomes import Scored, Tidy, scored
from su_jax.runs.settings import CLEAN, Column, Step


class Results:
    """The finished images of one run, whose shards or slices may lie in several folders."""

    def __init__(self, run: RunLike, name: str | None = None) -> None:
        self.run = Run.of(run)
        self.name = name or self.run.path.resolve().name
        self.folders = [self.run]
        self.inputs = self.run.inputs()  # of every image, finished or not
        with _without_garbage_collection():
            self.records = {record.id: record for record in self.run.records()}
        self.holders = dict.fromkeys(self.records, self.run)  # the folder that has each image
        self.columns: dict[str, Column] = dict(self.run.info.victims)
        self.missing_files: list[str] = []  # see `check_files`
        self._scored: dict[str, Scored] = {}

    @classmethod
    def of_all(cls, runs: Sequence[RunLike]) -> list[Self]:
        """Load the runs, joining folders that hold different images of one run."""
        loaded: list[Self] = []
        for part in map(cls, runs):
            if whole := next((results for results in loaded if results._lacks(part)), None):
                whole._absorb(part)
            else:
                loaded.append(part)
        names = [results.name for results in loaded]
        for results in loaded:
            if names.count(results.name) > 1:
                results.name = str(results.run.path)
        return loaded

    def _lacks(self, part: "Results") -> bool:
        return self.records.keys().isdisjoint(part.records) and all(
            are_parts_of_one_run(folder.info, part.run.info) for folder in self.folders
        )

    def _absorb(self, part: "Results") -> None:
        self.folders.append(part.run)
        self.inputs |= part.inputs
        self.records |= part.records
        self.holders |= part.holders
        self.columns = self.columns | part.columns | self.columns

    def check_files(self) -> None:
        """Refuse PNGs that are not those that were scored, and list any that are gone."""
        found: dict[Path, str] = {}
        for image_id, record in self.records.items():
            found |= integrity.damage(self.holders[image_id], record, quick=True)
        integrity.refuse_damaged(self.run, [found[path] for path in found if path.exists()])
        self.missing_files = [str(path) for path in found]

    @property
    def white_box(self) -> dict[str, bool]:
        """For every victim, whether it has the network of a surrogate."""
        return {victim: column.white_box for victim, column in self.columns.items()}

    @property
    def victims(self) -> list[str]:
        return list(self.columns)

    @property
    def black_box_victims(self) -> list[str]:
        return [victim for victim, is_white_box in self.white_box.items() if not is_white_box]

    def successes(self, victim: str, step: Step | None = None) -> dict[str, bool]:
        """For each image that `victim` has scored, whether the attack had succeeded at `step`."""
        own = self.scored(victim)
        pairs = zip(self.records, own.success[self.step(step)].tolist(), strict=True)
        return dict(compress(pairs, own.present.tolist()))

    def rate(self, victim: str, step: Step | None = None, *, only_correct: bool = False) -> Rate:
        """The success rate over all images, or over those that `victim` gets right when clean."""
        return self.scored(victim).rate(self.step(step), only_correct=only_correct)

    def scored(self, victim: str) -> Scored:
        if victim not in self.columns:
            raise InputError(f"{self.name} has no victim {victim}, only {first_few(self.victims)}.")
        if victim not in self._scored:
            self._scored[victim] = scored(self.run.settings, list(self.records.values()), victim)
        return self._scored[victim]

    def step(self, step: Step | None) -> Step:
        if step is not None and step not in self.run.steps:
            raise InputError(f"{self.name} was scored at steps {self.run.steps}, not at {step}.")
        return self.run.steps[-1] if step is None else step

    def to_dataframe(self, *, per_image: bool = False) -> Any:
        """A pandas row for each victim and step, or for each of their images."""
        return self._tidy().frame(per_image)

    def _repr_html_(self) -> str:
        return self._tidy().html()

    def _tidy(self) -> Tidy:
        records = list(self.records.values())
        return Tidy(self.name, self.run.settings, self.columns, records, len(self.inputs))

    def class_name(self, index: int) -> str:
        names, classes = self.run.settings.class_names, self.run.settings.classes
        return names[index] if names and index < len(names) else class_name(index, classes)

    def image(self, image_id: str, step: Step | None = None) -> np.ndarray:
        return self.holders[image_id].image(image_id, step)

    def shared_ids(self, *others: "Results") -> list[str]:
        """The ids that all have finished. They must be the same images, with the same targets."""
        shared = set(self.records).intersection(*map(self._paired_ids, others))
        return [image_id for image_id in self.records if image_id in shared]

    def _paired_ids(self, other: "Results") -> list[str]:
        ids = [image_id for image_id in self.records if image_id in other.records]
        ours, theirs = self.run.settings, other.run.settings
        if not ids:
            cause = "they have no finished image in common"
        elif ours.targeted != theirs.targeted:
            cause = "only one is targeted"
        elif ours.size != theirs.size:
            cause = "their clean images are {} x {} and {} x {}".format(*ours.size, *theirs.size)
        elif unlike := [i for i in ids if self.records[i].target != other.records[i].target]:
            cause = f"their targets differ for {first_few(unlike)}"
        elif unlike := [i for i in ids if not self._has_clean_image_of(other, i)]:
            cause = f"their clean images differ for {first_few(unlike)}"
        else:
            return ids
        raise InputError(f"{self.name} and {other.name} cannot be paired: {cause}.")

    def _has_clean_image_of(self, other: "Results", image_id: str) -> bool:
        ours, theirs = (results.records[image_id].files.get(CLEAN) for results in (self, other))
        if ours and theirs:
            return ours.pixels == theirs.pixels
        return self.inputs[image_id].split()[0] == other.inputs[image_id].split()[0]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Records have no cycles, and looking for some among them doubles the time to read them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
