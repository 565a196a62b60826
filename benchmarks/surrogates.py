"""Time passes of converted networks beside PyTorch's own: python -m benchmarks.surrogates."""

import argparse
import copy
import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax

import su_jax
from benchmarks.contenders import rival_precision, torch_compiled, with_a_core_each
from benchmarks.timing import Candidate, fastest, on_cpu, publish, random_images, take_turns
from su_jax.adapters.torch_sources import load_torch, names_torch
from su_jax.driver.prepare import resolve_precision
from su_jax.reports.formats import Cell, Table

NAMES = (
    "timm:deit_small_patch16_224.fb_in1k",
    "timm:swin_tiny_patch4_window7_224.ms_in1k",
    "timm:convnext_tiny.fb_in1k",
    "timm:resnet50.tv_in1k",
    "resnet50",
)


def ours(name: str, precision: str, options: argparse.Namespace) -> Iterator[Candidate]:
    """A step of I-FGSM is one pass."""
    inputs = (su_jax.load_model(name), *random_images(options.batch, options.size, options.size))
    attack = partial(su_jax.attack, *inputs, "ifgsm", precision=precision)
    yield Candidate(options.batch, lambda steps: attack(steps=steps, batch_size=options.batch))


def theirs(name: str, tuned: str | None, options: argparse.Namespace) -> Iterator[Candidate]:
    """Eager, or channels-last in the `tuned` precision: plain, compiled, or with a core each."""
    import torch

    place: dict[str, Any] = {"device": "cpu" if on_cpu() else "cuda"}
    if tuned:
        place |= {"dtype": getattr(torch, tuned), "memory_format": torch.channels_last}
    network = copy.deepcopy(load_torch(name)[0]).requires_grad_(False).to(**place)
    images = torch.rand(options.batch, 3, options.size, options.size).to(**place)

    def run(program: Any, images: Any, steps: int) -> float:
        torch.backends.cudnn.benchmark = bool(tuned)
        for _ in range(steps):
            images = images.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(program(images)[:, 0].sum(), images)
            images = (images + gradient.sign() / 255).clamp(0, 1)
        return float(images.detach().max())

    def run_apart(steps: int) -> None:
        with_a_core_each(partial(run, network, steps=steps), images)

    yield Candidate(options.batch, partial(run, network, images), "plain")
    if tuned and options.compile:
        yield Candidate(options.batch, partial(run, torch_compiled(network), images), "compiled")
    if tuned and on_cpu():
        yield Candidate(options.batch, run_apart, "a core each")


def measure(name: str, options: argparse.Namespace) -> Iterator[Sequence[Cell]]:
    rivals = {
        p: [None, rival_precision(p)] if names_torch(name) else [] for p in options.precisions
    }
    entrants = {("ours", p): ours(name, p, options) for p in rivals}
    entrants |= {("theirs", r): theirs(name, r, options) for each in rivals.values() for r in each}
    timers = {k: partial(fastest(c).seconds_per_image, options.steps) for k, c in entrants.items()}
    rounds = take_turns(timers, 3)
    times = {key: 1000 * statistics.median(rounds[key]) / options.steps for key in rounds}
    for precision, each in rivals.items():
        own, others = times["ours", precision], [times["theirs", rival] for rival in each]
        compared: list[Cell] = [*others, *(f"{time / own:.2f}x" for time in others)]
        yield name, precision, own, *(compared or [None] * 4)


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.surrogates", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=NAMES)
    add("--precisions", nargs="+", default=[resolve_precision("auto"), *["int8"] * on_cpu()])
    add("--batch", type=int, default=2 if on_cpu() else 64)
    add("--size", type=int, default=224)
    add("--steps", type=int, default=10)
    add("--compile", action=argparse.BooleanOptionalAction, default=True)
    add("--out", type=Path)
    options = parser.parse_args(given)
    rows = [row for name in options.names for row in measure(name, options)]
    header = ("Model", "Precision", "su_jax", "Eager", "Tuned", "Against eager", "Against tuned")
    title = f"Milliseconds a pass, on {jax.devices()[0].device_kind}"
    publish(Table(title, header, rows), options.out, "surrogates")


if __name__ == "__main__":
    main()
