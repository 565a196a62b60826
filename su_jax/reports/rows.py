"""Runs as a paper sees them: seeds are replicates in one row, and rivals are rows of one group."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from su_jax.errors import InputError
from su_jax.reports.cells import Label, Success
from su_jax.reports.names import Victim, short_names, victim_columns
from su_jax.runs.matching import differ_only_in
from su_jax.runs.results import Results
from su_jax.runs.settings import Settings, Step

GROUP_HEADER = ("Surrogate", "Budget", "Setting")


@dataclass(eq=False)
class Row:
    """One method from one surrogate at one budget, with a run for each seed."""

    runs: list[Results]
    method: str = ""
    setting: str = ""  # what else tells its group from the others

    @property
    def settings(self) -> Settings:
        return self.runs[0].run.settings

    @property
    def names(self) -> str:
        return ", ".join(results.name for results in self.runs)

    @property
    def steps(self) -> list[Step]:
        return [s for s in self.settings.eval_at if all(s in r.run.steps for r in self.runs)]

    @property
    def planned(self) -> tuple[int, ...]:
        return tuple(len(results.inputs) for results in self.runs)

    def step(self, chosen: Step | None) -> Step:
        if chosen is not None and chosen not in self.steps:
            raise InputError(f"{self.names} was scored at steps {self.steps}, not at {chosen}.")
        return self.steps[-1] if chosen is None else chosen

    def has(self, victim: Victim) -> bool:
        return any(results in victim for results in self.runs)

    def knows(self, victim: Victim) -> bool:
        return any(r.columns[victim[r]].white_box for r in self.runs if r in victim)

    def success(self, victims: Sequence[Victim], step: Step) -> Success | None:
        """The mean over `victims`, on the images that all of them have scored."""
        if not (victims and all(map(self.has, victims))):
            return None
        values, counts = [], []
        for results in self.runs:
            scored = [results.scored(victim[results]) for victim in victims if results in victim]
            present = np.all([own.present for own in scored], axis=0)
            counts.append(int(present.sum()) if len(scored) == len(victims) else 0)
            if counts[-1]:
                values.append(100 * float(np.mean([own.success[step][present] for own in scored])))
        is_white_box = any(map(self.knows, victims))
        return Success(tuple(values), tuple(counts), self.planned, is_white_box=is_white_box)


class Lineup:
    """The rows of some runs, in the order given, and their victims."""

    def __init__(self, runs: Sequence[Results]) -> None:
        self.runs, self.victims = list(runs), victim_columns(runs)
        surrogates = (name for r in runs for name in r.run.settings.surrogate_names)
        self.short = short_names([*self.victims, *surrogates])
        rows = [Row(replicates) for replicates in gathered(runs, _are_replicates)]
        sources = gathered(gathered(rows, _are_rivals), lambda a, b: same_source(a[0], b[0]))
        self.groups = [group for source in sources for group in source]
        self.rows = [row for group in self.groups for row in group]
        self._name_methods()
        self._name_settings()

    def black_box(self, rows: Iterable[Row]) -> list[str]:
        """The headings that a mean over `rows` covers: only a mean of like victims compares."""
        victims = self.victims.items()
        own = [[h for h, v in victims if row.has(v) and not row.knows(v)] for row in rows]
        return [h for h in self.victims if any(own) and all(h in each for each in own if each)]

    def labels(self, row: Row) -> tuple[Label, Label, str]:
        """The cells under `GROUP_HEADER`."""
        settings, names = row.settings, row.settings.surrogate_names
        source = Label(
            " + ".join(map(self.short.__getitem__, names)) or "unknown", {"": "+".join(names)}
        )
        numbers = {"epsilon": settings.usable_epsilon, "norm": settings.norm}
        return source, Label(settings.budget_text, numbers), row.setting

    def _name_methods(self) -> None:
        has_losses = len({row.settings.loss_name for row in self.rows} - {None}) > 1
        for row in self.rows:
            row.method = row.settings.name if has_losses else row.settings.method_name
        namesakes = gathered(self.rows, lambda a, b: a.method == b.method and same_source(a, b))
        for rows in namesakes:
            if len(variants := gathered(rows, _are_one_variant)) > 1:
                for variant in variants:
                    for row in variant:
                        row.method += f" ({variant[0].runs[0].name})"

    def _name_settings(self) -> None:
        traits = [_traits(group[0].settings) for group in self.groups]
        varying = [i for i, values in enumerate(zip(*traits, strict=True)) if len(set(values)) > 1]
        keys = [
            (group[0].settings.surrogate_names, group[0].settings.budget_text, own)
            for group, own in zip(self.groups, traits, strict=True)
        ]
        for group, own, key in zip(self.groups, traits, keys, strict=True):
            unclear = [f"as in {group[0].runs[0].name}"] * (keys.count(key) > 1)
            for row in group:
                row.setting = ", ".join([*(own[i] for i in varying), *unclear])


def gathered[T](values: Iterable[T], belongs: Callable[[T, T], bool]) -> list[list[T]]:
    """Put each value in the first list with all of whose members it belongs."""
    lists: list[list[T]] = []
    for value in values:
        home = next((own for own in lists if all(belongs(x, value) for x in own)), None)
        if home is None:
            lists.append(home := [])
        home.append(value)
    return lists


def same_source(first: Row, second: Row) -> bool:
    ours, theirs = first.settings, second.settings
    return ours.surrogate_names == theirs.surrogate_names and not any(
        a.identity.difference(b.identity)
        for a, b in zip(ours.surrogates, theirs.surrogates, strict=True)
    )


def _traits(settings: Settings) -> tuple[str, ...]:
    goal = "targeted" if settings.targeted else "untargeted"
    return goal, "{} x {} px".format(*settings.size), f"target {settings.target}"


def same_task(first: Row, second: Row) -> bool:
    """Whether they differ at most in their methods and budgets."""
    return (
        same_source(first, second)
        and _traits(first.settings) == _traits(second.settings)
        and _share_images(first.runs[0], second.runs[0])
    )


def _share_images(first: Results, second: Results) -> bool:
    """A pilot counts as the same images as the run that it is a part of."""
    smaller, larger = sorted((first.inputs, second.inputs), key=len)
    return smaller.items() <= larger.items()


def _are_replicates(first: Results, second: Results) -> bool:
    ours, theirs = first.run.settings, second.run.settings
    return ours.seed != theirs.seed and _are_alike(ours, theirs) and _share_images(first, second)


def _are_alike(ours: Settings, theirs: Settings, *free: str) -> bool:
    """But for the seed, what follows from it, and what changes no pixel of the last step."""
    trainings = {s.trained and (s.trained.steps, s.trained.images) for s in (ours, theirs)}
    unimportant = "seed", "trained", "eval_at", "record_gradient_norms"
    return len(trainings) == 1 and differ_only_in(ours, theirs, *unimportant, *free)


def _are_rivals(first: Row, second: Row) -> bool:
    return first.settings.budget_text == second.settings.budget_text and same_task(first, second)


def _are_one_variant(first: Row, second: Row) -> bool:
    """One recipe in two groups, such as at two budgets."""
    of_a_group = "epsilon", "norm", "targeted", "size", "target"
    return _are_alike(first.settings, second.settings, *of_a_group) and not _are_rivals(
        first, second
    )
