import json
import re
import sys
import time

import numpy as np
import pytest

import su_jax
from benchmarks import accelerator, survey
from benchmarks.limits import Work, pass_work
from tests import tiny
from tests.reference import RECORDED, photograph


@pytest.mark.torch
@pytest.mark.reference
@pytest.mark.slow
@pytest.mark.parametrize("tuned", [False, True])
def test_the_baselines_take_the_authors_steps(tuned):
    import torch
    from torchvision.transforms.functional import resized_crop

    from benchmarks import torch_baselines
    from checkpoints_tools.fetch import fetch
    from checkpoints_tools.reading import read_tensors
    from su_jax.networks import torch_twin

    case = json.loads((RECORDED / "cases.json").read_text())["su-logit-resnet50"]
    crops = iter(step["crop"] for step in case["steps"])

    class Recorded(torch_baselines.Draws):
        def crop(self, images):
            return resized_crop(images, **next(crops), size=[299, 299])

        def placement(self, step, side, canvas):
            (di,) = case["steps"][step]["di"]
            return (di["size"], di["top"], di["left"]) if di["applied"] else None

    network = torch_twin.build("resnet50", read_tensors(fetch("resnet50")[0]))
    surrogate = torch_baselines.Surrogate("resnet50", network, tuned=tuned)
    image = torch.tensor(photograph(case["image"])).permute(2, 0, 1)[None].contiguous()
    delta = torch_baselines.attack(surrogate, image, torch.tensor([case["target"]]), 2, Recorded())
    expected = np.load(RECORDED / "su-logit-resnet50.npz")["delta"][1]
    # The second step starts from our own first, so rounding has had a step to spread.
    assert np.mean((255 * delta[0].permute(1, 2, 0)).round().numpy() == expected) > 0.95


@pytest.mark.torch
@pytest.mark.slow
def test_the_benchmark_runs_offline_and_writes_every_program(tmp_path, capsys):
    from benchmarks.speed import main

    options = "--random-weights --no-compile --size 32 --steps 1 --rounds 1 --batch-sizes 1"
    main([*options.split(), "--precisions", "int8", "--out", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [result["program"] for result in results] == ["su_jax", "PyTorch eager", "PyTorch tuned"]
    assert [result["precision"] for result in results] == ["int8", "float32", "float32"]
    (ours,) = (line for line in capsys.readouterr().out.splitlines() if " int8 " in line)
    assert len(re.findall(r"\d\.\d\dx", ours)) == 2  # against eager, and against tuned


def test_a_pass_of_resnet50_has_its_known_cost():
    model = su_jax.random_model("resnet50")
    # Torchvision lists 4.089 billion multiply-adds for a forward pass at 224 px.
    work = pass_work(model, su_jax.METHODS["ifgsm"], (224, 224, 3), "float32")
    assert work.operations == pytest.approx(4 * 4.089e9, rel=1e-3)


@pytest.mark.slow
def test_the_survey_writes_a_row_for_every_job(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "model_named", tiny.model)
    monkeypatch.setattr(survey, "limits_at", lambda precision: Work(1e9, 1e9))
    sections = {"networks": 4, "methods": 1, "scaling": 2, "scoring": 2}
    options = "--networks resnet50 vgg16 --methods strong --size 24 --passes 2 --rounds 1"
    survey.main([*options.split(), "--sections", *sections, "--out", str(tmp_path)])
    lines = {name: (tmp_path / f"{name}.csv").read_text().splitlines() for name in sections}
    assert {name: len(lines[name]) - 1 for name in lines} == sections


def test_a_stage_that_overruns_or_fails_is_reported():
    assert accelerator.run_for(0.5, time.sleep, 600) == "out of time"
    assert accelerator.run_for(60, sys.exit, 3) == "failed"
    assert accelerator.run_for(60, time.sleep, 0) == "done"
