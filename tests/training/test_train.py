"""The trained file, resuming, devices, and the runs that come of it."""

import csv
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.special import softmax
from scipy.stats import entropy

import su_jax
from su_jax.training import trainer
from tests import tiny

pytestmark = pytest.mark.usefixtures("tiny_zoo")
PIXELS = tiny.images(7)
TARGET = 5


def universal(nips, out, **options):
    options = {"target": TARGET, "steps": 8, "batch_size": 2, "precision": "float32", **options}
    return su_jax.train(options.pop("kind", "uap"), su_jax.Dataset(nips, limit=5), out, **options)


def assert_same(first, second):
    assert (first.training, first.step) == (second.training, second.step)
    np.testing.assert_equal(first.tensors, second.tensors)


def test_an_interrupted_or_extended_training_equals_an_unbroken_one(nips, tmp_path, monkeypatch):
    whole, real = universal(nips, tmp_path / "whole"), trainer._step

    def interrupted(learner, learnt, batch, step):
        if step == 3:
            raise KeyboardInterrupt
        return real(learner, learnt, batch, step)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_step", interrupted)
        with pytest.raises(KeyboardInterrupt):
            universal(nips, tmp_path / "broken", steps=5)
    with pytest.raises(su_jax.InputError, match="taken 3 of 5 steps"):
        su_jax.run_trained(tmp_path / "broken", nips, tmp_path / "run")
    universal(nips, tmp_path / "broken", steps=5)
    universal(nips, tmp_path / "broken")
    assert_same(su_jax.Trained.load(tmp_path / "broken"), whole)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seed": 1}, "seed was 0"),
        ({"target": "giant panda"}, "target was 5, and is now 388"),
        ({"method": "dtmi"}, "method.warp was None"),
        ({"surrogates": "vgg16"}, "surrogates were resnet50"),
        ({"steps": 1}, "taken 2 steps"),
        ({"kind": "gan"}, "Choose from uap, ttp"),
        ({"target": "random"}, "has one target"),
        ({"target": 1000}, "outside 0..999"),
        ({"method": "aa"}, "cannot train a universal"),
        ({"width": 8}, "uap takes no width"),
        ({"kind": "ttp", "method": "dtmi"}, "ttp takes no method"),
        ({"kind": "ttp"}, "no example of 1 of the targets"),
        ({"learning_rate": float("nan")}, "learning rate"),
        ({"batch_size": 0}, "batch size"),
    ],
)
def test_bad_input_and_other_settings_leave_the_file_alone(options, message, nips, tmp_path):
    universal(nips, out := tmp_path / "uap", steps=2)
    before = out.read_bytes()
    with pytest.raises(su_jax.InputError, match=message):
        universal(nips, out, **options)
    assert out.read_bytes() == before


@pytest.mark.slow
def test_examples_that_the_surrogate_takes_for_another_class_are_named(nips, tmp_path):
    (folder := tmp_path / "examples" / str(TARGET)).mkdir(parents=True)
    shutil.copy(nips / "images" / "0000e88.png", folder)
    options = {"kind": "ttp", "examples": folder.parent, "width": 2, "trust_labels": True}
    with pytest.warns(UserWarning, match="resnet50 sees the target in 0 of 1 examples"):
        universal(nips, tmp_path / "ttp", steps=0, **options)


def test_other_files_are_refused(nips, tmp_path):
    universal(nips, out := tmp_path / "uap", steps=2)
    content = out.read_bytes()
    save_file({"kernel": np.ones(2)}, tmp_path / "weights")
    for other, message in [
        (content[:-1] + bytes([content[-1] ^ 1]), "checksum is wrong"),
        (content.replace(b'_format":"1"', b'_format":"9"'), "has format 9"),
        (content[:-9], "Cannot read"),
        ((tmp_path / "weights").read_bytes(), "not written by su-jax train"),
    ]:
        out.write_bytes(other)
        with pytest.raises(su_jax.InputError, match=message):
            universal(nips, out)
        assert out.read_bytes() == other


@pytest.mark.slow
def test_diverged_weights_are_not_saved(nips, tmp_path):
    from su_jax.user_parts import FunctionLoss

    with pytest.raises(su_jax.InputError, match="NaN or infinite by step 8"):
        universal(nips, tmp_path / "uap", loss=FunctionLoss(lambda z, t: z[t] * np.nan))
    assert su_jax.Trained.load(tmp_path / "uap").step == 0


@pytest.mark.slow
def test_a_trained_attack_makes_an_ordinary_run_and_marks_its_images(cli, nips, tmp_path):
    file, out = tmp_path / "uap.safetensors", tmp_path / "run"
    train = "train", "uap", nips, "--target", TARGET, "--out", file, "--limit", 3, "--batch-size", 2
    cli(*train, "--steps", 20)
    attack = "attack", nips, "--trained", file, "--out", out, "--victims", "vgg16"
    assert "takes no --epsilon, --seed" in cli(*attack, "--seed", 0, "--epsilon", "8/255", status=1)
    assert "trained for class 5" in cli(*attack, "--target", 6, status=1)
    assert "is 24 x 24" in cli(*attack, "--size", 32, status=1)
    cli(*attack, "--shard", "0/2")
    assert "3 of its 7 images were trained on" in " ".join(cli(*attack).split())

    run, delta = su_jax.Run(out), su_jax.Trained.load(file).weights["delta"]
    expected = np.clip(PIXELS + 255 * delta, 0, 255)
    assert np.abs([run.image(i) for i in run.inputs()] - expected).max() <= 0.501
    assert [run.is_white_box(victim) for victim in run.victims] == [True, False]
    with (out / "predictions.csv").open() as table:
        marks = [row["trained_on"] for row in csv.DictReader(table) if row["victim"] == "vgg16"]
    assert marks == list("1110000")
    cli("evaluate", out, "--victims", "densenet121")
    assert "uap from resnet50" in " ".join(cli("report", out).split())
    cli(*train, "--steps", 21)
    assert "other settings" in cli(*attack, status=1)


def test_a_shard_does_not_drop_the_rows_of_lost_records(nips, tmp_path):
    trained = universal(nips, tmp_path / "uap", steps=2)
    out = su_jax.run_trained(trained, nips, tmp_path / "run", []).path
    shutil.rmtree(out / "records")
    before = tiny.contents(out)
    with pytest.raises(su_jax.InputError, match="without --shard"):
        su_jax.run_trained(trained, nips, out, [], shard=(0, 2))
    assert tiny.contents(out) == before


def test_only_images_that_were_drawn_are_marked(nips, tmp_path):
    trained, data = universal(nips, tmp_path / "uap", steps=2), su_jax.Dataset(nips)
    data.scan()
    assert sum(trained.has_seen(data.sha256(item)) for item in data.items) == 4


@pytest.mark.slow
def test_a_surrogate_without_a_source_is_still_white_box(nips, tmp_path):
    own = su_jax.wrap(lambda x: tiny.model()(x), name="mine")
    trained = universal(nips, tmp_path / "uap", surrogates=own, norm="l2", epsilon=0.5)
    with pytest.warns(UserWarning, match="mine is not scored"):
        run = su_jax.run_trained(trained, nips, tmp_path / "run", ["resnet50", "vgg16"])
    assert [run.is_white_box(victim) for victim in run.victims] == [True, False]
    distances = [
        run.settings.budget.distance(run.image(i, "clean"), run.image(i)) for i in run.inputs()
    ]
    assert 0.4 < min(distances) <= max(distances) <= 0.5
    impostor = su_jax.wrap(lambda x: tiny.model("vgg16")(x), name="mine")
    with pytest.raises(su_jax.InputError, match="trained on another mine"):
        su_jax.run_trained(trained, nips, tmp_path / "other", [impostor])


@pytest.mark.slow
def test_a_generator_learns_resumes_and_takes_other_sizes(nips, tmp_path):
    target = int(tiny.labels(PIXELS)[0])

    def train(name, steps):
        options = {"steps": steps, "width": 2, "batch_size": 2, "learning_rate": 0.01}
        return su_jax.train("ttp", nips, tmp_path / name, target, precision="float32", **options)

    def divergence(trained, name, size=None):
        data = su_jax.Dataset(nips, size=size, drop_target_class=True)
        run = su_jax.run_trained(trained, data, tmp_path / name, [])
        made = np.stack([run.image(image_id) for image_id in run.inputs()])
        shown = PIXELS[tiny.labels(PIXELS) == target]
        p, q = (
            softmax(tiny.model().compiled_logits(x / np.float32(255)), 1) for x in (made, shown)
        )
        return entropy(p[:, None], q, axis=2).mean()

    early, late = train("broken", 1), train("whole", 150)
    assert_same(train("broken", 150), late)
    assert divergence(late, "late") < 0.97 * divergence(early, "early")
    divergence(late, "odd", (27, 33))
    assert su_jax.Run(tmp_path / "odd").shape == (27, 33, 3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["uap", "ttp"])
def test_several_devices_take_the_steps_of_one(kind, cli, nips, tmp_path):
    own = ["--method", "dtmi"] if kind == "uap" else ["--width", 2]
    arguments = ["train", kind, nips, "--target", tiny.labels(PIXELS)[0], *own, "--steps", 2]
    arguments += ["--batch-size", 2, "--precision", "float32", "--out"]
    process = tiny.spawn(*arguments, tmp_path / "many", JAX_NUM_CPU_DEVICES="3")
    assert "divides among 2 of the 3 devices" in process.communicate()[0]
    assert process.returncode == 0
    cli(*arguments, tmp_path / "one")
    one, many = (su_jax.Trained.load(tmp_path / name).tensors for name in ("one", "many"))
    moments = [np.concatenate([t[n].ravel() for n in sorted(t) if "/mu" in n]) for t in (one, many)]
    assert np.linalg.norm(moments[0] - moments[1]) < 0.01 * np.linalg.norm(moments[0])
