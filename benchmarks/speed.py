"""Time DTMI-SU in su_jax beside eager and tuned PyTorch: python -m benchmarks.speed."""

import argparse
import importlib.util
import json
import os
import platform
import statistics
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from rich.console import Console

import su_jax
from benchmarks.contenders import Job, rival_precision, su_jax_candidates, torch_candidates
from benchmarks.timing import fastest, on_cpu, take_turns
from su_jax.driver.prepare import resolve_precision
from su_jax.reports.formats import Cell, Table

EAGER, TUNED = "PyTorch eager", "PyTorch tuned"


def measure(job: Job, arguments: argparse.Namespace) -> list[dict[str, Any]]:
    entrants = {("su_jax", p): su_jax_candidates(job, p) for p in arguments.precisions}
    if arguments.baselines:
        entrants[EAGER, "float32"] = torch_candidates(
            job, "float32", tuned=False, try_compile=False
        )
        for precision in dict.fromkeys(map(rival_precision, arguments.precisions)):
            tuned = torch_candidates(job, precision, tuned=True, try_compile=arguments.compile)
            entrants[TUNED, precision] = tuned
    chosen = {}
    for key, candidates in entrants.items():
        print(f"{job.network}: trying {' '.join(key)}", file=sys.stderr)
        chosen[key] = fastest(candidates)
    timers = {key: partial(c.seconds_per_image, arguments.steps) for key, c in chosen.items()}
    times = take_turns(timers, arguments.rounds)
    passes = su_jax.METHODS["dtmi-su"].passes * arguments.steps
    return [
        {
            "network": job.network,
            "program": key[0],
            "precision": key[1],
            "batch_size": candidate.batch_size,
            "form": candidate.form,
            "seconds_per_image": times[key],
            "ms_per_pass": 1000 * statistics.median(times[key]) / passes,
        }
        for key, candidate in chosen.items()
    ]


def tabulate(results: list[dict[str, Any]], title: str) -> Table:
    medians = {(r["network"], r["program"], r["precision"]): r["ms_per_pass"] for r in results}

    def row(result: dict[str, Any]) -> list[Cell]:
        network, precision, own = result["network"], result["precision"], result["ms_per_pass"]
        rivals = ((network, EAGER, "float32"), (network, TUNED, rival_precision(precision)))
        times = result["seconds_per_image"]
        return [
            *(network, result["program"], precision, result["batch_size"]),
            *(result["form"], f"{own:.3g}"),
            f"{min(times):.3g} to {max(times):.3g}",
            *(f"{medians[rival] / own:.2f}x" if rival in medians else None for rival in rivals),
        ]

    header = ["Network", "Program", "Precision", "Batch", "Form", "ms/pass", "s/image"]
    header += ["vs eager", "vs tuned"]
    return Table(title, header, [row(result) for result in results])


def parse_arguments(given: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    add, switch = parser.add_argument, argparse.BooleanOptionalAction
    add("--networks", nargs="+", default=["resnet50"])
    native = dict.fromkeys([resolve_precision("auto"), "float32", *["int8"] * on_cpu()])
    add("--precisions", nargs="+", choices=["bfloat16", "float32", "int8"], default=list(native))
    add("--batch-sizes", nargs="+", type=int, default=[1, 2] if on_cpu() else [32, 64])
    add("--steps", type=int, default=20 if on_cpu() else 300)
    add("--rounds", type=int, default=3)
    add("--size", type=int, default=299)
    add("--random-weights", action="store_true", help="download nothing")
    add("--baselines", action=switch, default=True, help="time PyTorch too")
    add("--compile", action=switch, default=True, help="let the tuned baseline try torch.compile")
    add("--out", type=Path, default=Path("benchmark.json"))
    arguments = parser.parse_args(given)
    if min(arguments.steps, arguments.rounds, *arguments.batch_sizes) < 1:
        parser.error("steps, rounds and batch sizes start at 1")
    if arguments.baselines and not importlib.util.find_spec("torchvision"):
        parser.error('the baselines need pip install ".[torch]"; or pass --no-baselines')
    return arguments


def main(given: list[str] | None = None) -> None:
    arguments = parse_arguments(given)
    packages = ["jax", "flax", *(["torch", "torchvision"] if arguments.baselines else [])]
    record: dict[str, Any] = {
        "arguments": vars(arguments),
        "device": jax.devices()[0].device_kind,
        "host": f"{platform.platform()}, {os.cpu_count()} cores",
        "versions": {package: version(package) for package in packages},
        "results": [],
    }
    for network in arguments.networks:
        job = Job(network, arguments.size, arguments.random_weights, arguments.batch_sizes)
        record["results"] += measure(job, arguments)
        arguments.out.write_text(json.dumps(record, indent=2, default=str) + "\n")
    title = f"DTMI-SU, {arguments.steps} steps at {arguments.size} px, on {record['device']}"
    Console(width=120).print(tabulate(record["results"], title))


if __name__ == "__main__":
    main()
