"""How long `su-jax report` takes on a large sweep. It makes up the runs."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Sequence
from dataclasses import asdict
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np

import su_jax
from benchmarks.timing import peak_gigabytes, publish
from su_jax.data.images import decode, encode_png, sample_photograph_path
from su_jax.measures.quality import image_quality
from su_jax.models.identity import Identity
from su_jax.reports.formats import Table
from su_jax.runs.descriptions import describe
from su_jax.runs.folder import Record, Run, SavedImage
from su_jax.runs.settings import CLEAN, Column, RunInfo, Settings, Surrogate, Timing

VICTIMS = (
    "resnet50",
    "densenet121",
    "vgg16",
    "inception_v3",
    "densenet121+jpeg:75",
    "timm:vit_base_patch16_224.augreg2_in21k_ft_in1k",
    "timm:swin_tiny_patch4_window7_224.ms_in1k",
    "timm:convnext_tiny.fb_in1k",
)
METHODS = ("dtmi", "dtmi-su", "tmi-odi", "cfm", "strong")


def write_run(
    path: Path,
    method: str = "dtmi",
    surrogate: str = "resnet50",
    seed: int = 0,
    *,
    images: int = 20,
    victims: Sequence[str] = VICTIMS,
    side: int = 299,
    steps: Sequence[int] = (20, 100),
    epsilon: float = 16 / 255,
    **changes: Any,
) -> Path:
    """A whole run folder with random scores. All its images are links to one pair of files."""
    ids, recipe = [f"{number:04d}" for number in range(images)], su_jax.make_method(method)
    identities = {name: Identity(weights=name) for name in (surrogate, *victims)}
    settings = Settings(
        method_name=method,
        loss_name="logit",
        method=describe(recipe),
        passes=recipe.passes,
        surrogates=(Surrogate(name=surrogate, identity=identities[surrogate]),),
        steps=steps[-1],
        eval_at=tuple(steps),
        epsilon=epsilon,
        seed=seed,
        targeted=True,
        precision="float32",
        classes=1000,
        target="random",
        size=(side, side),
        images=images,
        data_sha256=str(images),
    ).model_copy(update=changes)
    columns = {
        name: Column(identity=identity, white_box=name.split("+")[0] == surrogate)
        for name, identity in identities.items()
    }
    timing = Timing(seconds=0.1 * recipe.passes * steps[-1], device="cpu")
    info = RunInfo(settings=settings, data="made up", victims=columns, timing=timing)
    (path / "records").mkdir(parents=True)
    (path / "run.json").write_text(info.model_dump_json())
    (path / "inputs.json").write_text(json.dumps(dict.fromkeys(ids, "0 1 2")))

    random, run = np.random.default_rng(zlib.crc32(path.name.encode())), Run(path)
    template = asdict(_write_images(run, ids, random))
    reach = random.uniform(0.2, 1, (len(columns), 1)) * np.divide(steps, steps[-1]) ** 0.5
    chances = np.where([[column.white_box] for column in columns.values()], 1, reach)
    for image_id, hits in zip(ids, random.random((images, *chances.shape)) < chances, strict=True):
        scores = {
            name: {CLEAN: (1, -9.1234)}
            | {
                step: (2, 1.2345) if hit else (1, -1.2345)
                for step, hit in zip(steps, own, strict=True)
            }
            for name, own in zip(columns, hits.tolist(), strict=True)
        }
        record = template | {"id": image_id, "scores": scores}
        run.record_path(image_id).write_text(json.dumps(record))
    return path


def _write_images(run: Run, ids: Sequence[str], random: np.random.Generator) -> Record:
    clean = decode(sample_photograph_path().read_bytes(), run.settings.size)
    levels = round(255 * run.settings.epsilon)
    noisy = np.clip(clean + random.integers(-levels, levels + 1, clean.shape), 0, 255)
    record = Record("", label=1, target=2)
    for step in (CLEAN, *run.steps):
        pixels, first = (
            clean if step == CLEAN else noisy.astype(np.uint8),
            run.image_path(ids[0], step),
        )
        first.parent.mkdir(parents=True)
        first.write_bytes(content := encode_png(pixels))
        for image_id in ids[1:]:
            os.link(first, run.image_path(image_id, step))
        record.files[str(step)] = SavedImage.of(content, pixels)
        if step != CLEAN:
            record.quality[str(step)] = image_quality(clean, pixels).stored()
    return record


def write_sweep(folder: Path, runs: int, images: int) -> None:
    """Four surrogates and five methods, with as many seeds as make `runs`."""
    for seed, surrogate, method in islice(product(range(runs), VICTIMS[:4], METHODS), runs):
        path = folder / "runs" / f"{surrogate}_{method}_logit_eps16_seed{seed}"
        write_run(path, method, surrogate, seed, images=images)


def time_report(folder: Path) -> tuple[float, float, float]:
    """The command's wall time, its CPU time, and its peak memory in GB."""
    start, command = time.perf_counter(), [sys.executable, "-m", "su_jax", "report", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    wall, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, usage.ru_utime + usage.ru_stime, peak_gigabytes(usage.ru_maxrss)


def main(given: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reporting", description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--out", type=Path, default=Path("survey"))
    options = parser.parse_args(given)
    with tempfile.TemporaryDirectory() as scratch:
        write_sweep(Path(scratch), options.runs, options.images)
        measured = time_report(Path(scratch))
    header = ("Runs", "Images", "Seconds", "CPU seconds", "Peak memory (GB)")
    note = f"Each run has {len(VICTIMS)} victims and two saved steps, at 299 px."
    table = Table("su-jax report", header, [(options.runs, options.images, *measured)], [note])
    publish(table, options.out, "reporting")


if __name__ == "__main__":
    main()
