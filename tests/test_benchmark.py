import json

import numpy as np
import pytest

from tests.reference import RECORDED, photograph

pytestmark = pytest.mark.torch


@pytest.mark.reference
@pytest.mark.parametrize("tuned", [False, True])
def test_the_baselines_take_the_authors_steps(tuned):
    import torch
    from torchvision.transforms.functional import resized_crop

    from benchmarks import torch_baselines
    from checkpoints_tools.convert import read_state_dict
    from checkpoints_tools.fetch import fetch
    from su_jax.models import torch_twin

    case = json.loads((RECORDED / "cases.json").read_text())["su-logit-resnet50"]
    crops = iter(step["crop"] for step in case["steps"])

    class Recorded(torch_baselines.Draws):
        def crop(self, images):
            return resized_crop(images, **next(crops), size=[299, 299])

        def placement(self, step, side, canvas):
            (di,) = case["steps"][step]["di"]
            return (di["size"], di["top"], di["left"]) if di["applied"] else None

    network = torch_twin.build("resnet50", read_state_dict(fetch("resnet50")[0]))
    surrogate = torch_baselines.Surrogate("resnet50", network, tuned=tuned)
    image = torch.tensor(photograph(case["image"])).permute(2, 0, 1)[None].contiguous()
    delta = torch_baselines.attack(surrogate, image, torch.tensor([case["target"]]), 2, Recorded())
    expected = np.load(RECORDED / "su-logit-resnet50.npz")["delta"][1]
    # The second step starts from our own first, so rounding has had a step to spread.
    assert np.mean((255 * delta[0].permute(1, 2, 0)).round().numpy() == expected) > 0.95


def test_the_benchmark_runs_offline_and_writes_every_program(tmp_path, capsys):
    from benchmarks.speed import main

    options = "--random-weights --no-compile --size 32 --steps 1 --rounds 1 --batch-sizes 1"
    main([*options.split(), "--precisions", "float32", "--out", str(tmp_path / "out.json")])
    results = json.loads((tmp_path / "out.json").read_text())["results"]
    assert [result["program"] for result in results] == ["su_jax", "PyTorch eager", "PyTorch tuned"]
    assert "vs tuned" in capsys.readouterr().out
