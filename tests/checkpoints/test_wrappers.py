"""Checkpoints as training scripts save them, around a network of one layer."""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from checkpoints_tools import CheckpointError, layouts
from checkpoints_tools.convert import convert

MEAN, STD = (0.1, 0.2, 0.3), (0.4, 0.5, 0.6)


def network(prefix="", bias=1.0, classes=2):
    weight = np.arange(3 * classes, dtype="f").reshape(classes, 3)
    return {f"{prefix}fc.weight": weight, f"{prefix}fc.bias": np.full(classes, bias, "f")}


def normaliser(mean, std, values=(MEAN, STD)):
    return {k: np.float32(x).reshape(3, 1, 1) for k, x in zip((mean, std), values, strict=True)}


@pytest.fixture(autouse=True)
def one_layer(monkeypatch):
    for name in ("resnet50", "inception_v3"):
        monkeypatch.setitem(layouts.LAYOUTS, name, lambda: [layouts.Unit("head", "fc", None, True)])


@pytest.fixture
def converted(tmp_path):
    def run(tensors, architecture="resnet50", **options):
        save_file(tensors, tmp_path / "in.safetensors")
        return convert(architecture, tmp_path / "in.safetensors", **options)

    return run


@pytest.mark.parametrize(
    ("tensors", "expected"),
    [
        (network("model.") | {"criterion.weight": np.ones(2)}, None),
        (network("_orig_mod.backbone.module.net."), None),
        (network("1.") | normaliser("0.mean", "0.std"), (MEAN, STD)),
        (network() | normaliser("mu", "sigma"), (MEAN, STD)),
        (
            network("module.model.")
            | network("module.attacker.model.")
            | normaliser("module.normalizer.new_mean", "module.normalizer.new_std")
            | normaliser("module.attacker.normalize.new_mean", "module.attacker.normalize.new_std"),
            (MEAN, STD),
        ),
    ],
)
def test_a_network_is_found_under_any_prefix_with_its_normaliser(converted, tensors, expected):
    checkpoint = converted(tensors)
    assert checkpoint.tensors["head.kernel"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert checkpoint.normaliser == expected


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (network("teacher.") | network("student.", 2), "several networks.*'student.'"),
        (network("model.") | {"adapter.weight": np.ones(2)}, "adapter.weight beside"),
        (network("model.") | {"model.more": np.ones(2)}, r"1 unexpected \(more\)"),
        (network() | {"mean": np.float32(MEAN)}, "both --mean and --std"),
        (network() | normaliser("a.mean", "b.mean"), "mean is unclear"),
        (network() | normaliser("mean", "std", ((124, 116, 104), STD)), r"in \[0, 1\]"),
        (network(classes=1001), "--background first"),
        ({"other": np.ones(2)}, "no tensor of resnet50"),
    ],
)
def test_what_is_unclear_is_refused(converted, tensors, message):
    with pytest.raises(CheckpointError, match=message):
        converted(tensors)


def test_inceptions_normaliser_may_have_been_undone_inside_it(converted):
    tensors = network() | normaliser("mean", "std")
    with pytest.raises(CheckpointError, match="transform_input"):
        converted(tensors, "inception_v3")
    assert converted(tensors, "inception_v3", mean=MEAN, std=STD).normaliser == (MEAN, STD)


def test_each_choice_gives_a_model_with_a_hash_of_its_own(converted):
    tensors = network("teacher.") | network("student.", 2)
    teacher, student = (converted(tensors, prefix=name) for name in ("teacher.", "student."))
    normalised = converted(tensors, prefix="student.", mean=[0], std=[1])
    assert [found.tensors["head.bias"][0] for found in (teacher, student)] == [1, 2]
    assert len({found.source_sha256 for found in (teacher, student, normalised)}) == 3


@pytest.mark.parametrize(
    ("background", "output", "classes"),
    [("first", 779, 1000), ("last", 778, 1000), ("keep", 778, 1001)],
)
def test_a_background_class_is_dropped_where_asked(converted, background, output, classes):
    tensors = converted(network(classes=1001), background=background).tensors
    assert (tensors["head.kernel"][0, 778], len(tensors["head.bias"])) == (3 * output, classes)


@pytest.mark.torch
def test_a_training_checkpoint_gives_its_ema_weights(tmp_path):
    import torch

    def state(bias):
        return {key: torch.tensor(x) for key, x in network("module.", bias).items()}

    content = {
        "state_dict": state(1),
        "state_dict_ema": state(2),
        "args": Namespace(lr=np.float32(0.1), output=Path("runs"), mean=list(MEAN), std=STD),
        "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}, "param_groups": [{"lr": 0.1}]},
        "best": [np.float64(76.1), np.int64(3), np.bool_(True), np.arange(3), torch.ones(())],
    }
    torch.save(content, path := tmp_path / "last.pth.tar")
    with pytest.warns(UserWarning, match="Took the EMA weights.*--prefix 'state_dict/'"):
        checkpoint = convert("resnet50", path)
    assert (checkpoint.tensors["head.bias"][0], checkpoint.normaliser) == (2, (MEAN, STD))
    assert convert("resnet50", path, prefix="state_dict/").tensors["head.bias"][0] == 1


@pytest.mark.torch
def test_a_checkpoint_from_before_pytorch_1_6_opens_once_it_is_saved_as_advised(tmp_path):
    import torch

    state = {key: torch.tensor(x) for key, x in network("module.", 1).items()}
    torch.save(state, old := tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    with pytest.raises(CheckpointError, match=r"before 1\.6.*weights_only=False"):
        convert("resnet50", old)
    torch.save(torch.load(old, map_location="cpu", weights_only=False), new := tmp_path / "new.pth")
    assert convert("resnet50", new).tensors["head.bias"][0] == 1
