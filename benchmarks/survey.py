"""Time su_jax's other paths, offline and on random weights: python -m benchmarks.survey."""

import argparse
import statistics
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import su_jax
from benchmarks import command
from benchmarks.limits import Work, device_limits, forward_work, pass_work
from benchmarks.timing import (
    Candidate,
    model_named,
    on_cpu,
    publish,
    random_images,
    seconds,
    take_turns,
)
from su_jax.driver.layout import Layout
from su_jax.driver.prepare import resolve_precision
from su_jax.measures.scoring import Scorer
from su_jax.networks.zoo import STANDARD_NETWORKS
from su_jax.reports.formats import Cell, Table

limits_at = cache(device_limits)


class Entry(NamedTuple):
    timer: Callable[[], float]  # returns the seconds for one pass
    work: Work


class Survey:
    """Each public method measures one section, and returns its table."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._precision = resolve_precision("auto")

    def networks(self) -> Table:
        entries = {name: self._attack([name]) for name in self._options.networks}
        entries[f"{self._options.networks[0]}, as a user's own"] = self._attack(wrapped=True)
        if len(ensemble := self._options.networks[:3]) > 1:
            entries[" + ".join(ensemble)] = self._attack(ensemble)
        return self._table("DTMI-SU from each network", entries, self._precision)

    def methods(self) -> Table:
        # A method with many copies takes too few steps for DI's coin to reach its share.
        methods = {name: _always_warped(su_jax.METHODS[name]) for name in self._options.methods}
        entries = {name: self._attack(method=method) for name, method in methods.items()}
        return self._table("Each method, with any DI in every step", entries, self._precision)

    def sizes(self) -> Table:
        entries = {
            f"{height} x {width}": self._attack(sides=(height, width))
            for height, width in ((299, 299), (224, 224), (384, 384), (240, 320))
        }
        return self._table("DTMI-SU at each size", entries, self._precision)

    def budgets(self) -> Table:
        entries = {"L-infinity": self._attack(), "L2": self._attack(norm="l2", epsilon=10.0)}
        return self._table("DTMI-SU under each norm", entries, self._precision)

    def scaling(self) -> Table:
        first, count = jax.local_devices()[0], jax.local_device_count()
        entries = {"One image at a time": self._attack(device=first, batch_size=1)}
        entries["One device"] = self._attack(device=first)
        if count > 1:
            entries[f"{count} devices"] = self._attack()
        return self._table("DTMI-SU over cores and devices", entries, self._precision)

    def scoring(self) -> Table:
        shape = (self._options.size, self._options.size, 3)
        images, _ = random_images(4 if on_cpu() else 256, *shape[:2])

        def entry(model: su_jax.Classifier) -> Entry:
            scorer = Scorer(model, len(images), shape)
            scorer(images)
            work = forward_work(model, shape, "float32")
            return Entry(lambda: seconds(scorer, images) / len(images), work)

        entries = {name: entry(model_named(name)) for name in self._options.networks}
        return self._table("Scoring, where a pass only goes forward", entries, "float32")

    def command(self) -> Table:
        options = self._options
        return command.measure(options.networks[0], options.size, options.images, options.passes)

    def _attack(
        self,
        networks: Sequence[str] = (),
        method: su_jax.Method = su_jax.METHODS["dtmi-su"],
        sides: tuple[int, int] | None = None,
        device: Any = None,
        batch_size: int | None = None,
        wrapped: bool = False,
        **problem: Any,
    ) -> Entry:
        models = [model_named(name) for name in networks or self._options.networks[:1]]
        surrogates = [su_jax.wrap(_with_features, m) for m in models] if wrapped else models
        shape = (*(sides or (self._options.size,) * 2), 3)
        with jax.default_device(device):
            count = max(2, Layout(2**20, batch_size, shape, method.branches * len(models)).size)
        images, targets = random_images(count, *shape[:2])

        def run(steps: int) -> object:
            with jax.default_device(device):
                options: dict[str, Any] = {"steps": steps, "batch_size": batch_size, **problem}
                return su_jax.attack(surrogates, images, targets, method, **options)

        candidate, steps = Candidate(count, run), -(-self._options.passes // method.passes)
        candidate.run(1)  # which compiles both of DI's sizes
        work = np.mean([pass_work(m, method, shape, self._precision) for m in models], axis=0)
        passes = steps * method.passes * len(models)
        return Entry(lambda: candidate.seconds_per_image(steps) / passes, Work(*work))

    def _table(self, title: str, entries: Mapping[str, Entry], precision: str) -> Table:
        limits = limits_at(precision)
        times = take_turns({name: e.timer for name, e in entries.items()}, self._options.rounds)
        medians = {name: statistics.median(times[name]) for name in entries}
        costs = [medians[name] / entry.work.operations for name, entry in entries.items()]
        rows: list[Sequence[Cell]] = []
        for (name, entry), cost in zip(entries.items(), costs, strict=True):
            time, relative = medians[name], f"{cost / costs[0]:.2f}x"
            shares = (
                f"{used / time / best:.0%}" for used, best in zip(entry.work, limits, strict=True)
            )
            rows.append((name, 1000 * time, entry.work.operations / 1e9, relative, *shares))
        note = (
            f"In {precision} on {jax.devices()[0].device_kind} with jax {jax.__version__}. The "
            "cost is the time for a GFLOP, against the first row's. The "
            f"shares are of {limits.operations / 1e9:,.0f} GFLOP/s and "
            f"{limits.traffic / 1e9:,.0f} GB/s, as measured on one device."
        )
        header = ("Job", "ms a pass", "GFLOP a pass", "Cost", "Arithmetic", "Bandwidth")
        return Table(title, header, rows, [note])


def _always_warped(method: su_jax.Method) -> su_jax.Method:
    has_di = isinstance(method.warp, su_jax.parts.DiverseInputs)
    return method.replace(warp=su_jax.parts.DiverseInputs(probability=1.0)) if has_di else method


def _with_features(model: su_jax.Classifier, images: jax.Array) -> tuple[jax.Array, jax.Array]:
    logits, features = model.logits_and_features(images)
    return logits, features["layer3"]


SECTIONS = [name for name in vars(Survey) if not name.startswith("_")]


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.survey", description=__doc__)
    add, add_list = parser.add_argument, partial(parser.add_argument, nargs="+")
    add_list("--sections", choices=SECTIONS, default=SECTIONS)
    add_list("--networks", default=STANDARD_NETWORKS, help="the first is the usual one")
    # The others need examples, or are untargeted.
    names = [n for n, m in su_jax.METHODS.items() if all(t.targeted is None for t in m.all_terms)]
    add_list("--methods", choices=names, default=names, metavar="METHOD")
    add("--passes", type=int, default=20 if on_cpu() else 200, help="for each image in a timing")
    add("--images", type=int, default=100 if on_cpu() else 512, help="for the command")
    add("--rounds", type=int, default=3)
    add("--size", type=int, default=299)
    add("--out", type=Path, default=Path("survey"))
    options = parser.parse_args(given)
    if min(options.passes, options.images, options.rounds) < 1:
        parser.error("passes, images and rounds start at 1")
    survey = Survey(options)
    # The command goes first, since a child inherits this process's peak memory.
    for section in sorted(options.sections, key=lambda section: section != "command"):
        publish(getattr(survey, section)(), options.out, section)


if __name__ == "__main__":
    main()
