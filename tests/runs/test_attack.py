import csv
import json
import shutil
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import su_jax
from su_jax.runs.writer import RunWriter, Shard
from tests import tiny

pytestmark = pytest.mark.usefixtures("tiny_zoo")


def run(data, out, **options):
    return su_jax.run_attack(data, out, **{"victims": "vgg16", "steps": 9, **options})


def rows(out):
    with (out / "predictions.csv").open() as file:
        return list(csv.DictReader(file))


def test_predictions_are_those_of_the_saved_files_within_the_budget(nips, tmp_path):
    run(nips, out := tmp_path / "run", eval_at=[2], epsilon=7.6 / 255)
    assert len(rows(out)) == 7 * 2 * 2
    for row in rows(out):
        saved = np.asarray(
            Image.open(out / {"2": "steps/2", "9": "images"}[row["step"]] / f"{row['id']}.png")
        )
        clean = np.asarray(Image.open(nips / "images" / f"{row['id']}.png"))
        assert np.abs(saved.astype(int) - clean).max() == {"2": 4, "9": 7}[row["step"]]
        (logits,) = np.array(
            tiny.model(row["victim"]).compiled_logits(saved[None] / np.float32(255))
        )
        target = 100 + int(row["id"][:4])
        assert (int(row["prediction"]), int(row["target"])) == (logits.argmax(), target)
        assert float(row["margin"]) == pytest.approx(
            logits[target] - np.delete(logits, target).max(), abs=1e-3
        )
        assert row["white_box"] == str(int(row["victim"] == "resnet50"))
    info = json.loads((out / "run.json").read_text())
    assert info["format_version"] == 1
    assert info["victims"] == {"resnet50": "tiny-resnet50", "vgg16": "tiny-vgg16"}


def test_a_run_gives_the_images_of_the_array_api(nips, tmp_path):
    result, items = run(nips, tmp_path / "run"), su_jax.Dataset(nips).items
    ids = [item.number for item in items]
    expected = su_jax.attack(tiny.model(), tiny.images(7), 100 + np.arange(7), steps=9, ids=ids)
    np.testing.assert_array_equal([result.image(item.id) for item in items], expected.images)


@pytest.mark.parametrize("method", ["dtmi-su", "dtmi-admix"])
def test_shards_give_the_whole_runs_images_and_random_targets(nips, tmp_path, method):
    data = su_jax.Dataset(nips, target="random")
    run(data, tmp_path / "whole", method=method)
    for number in (2, 0, 1):
        run(data, tmp_path / "shards", method=method, shard=(number, 3))
    assert tiny.contents(tmp_path / "shards") == tiny.contents(tmp_path / "whole")


def test_shards_in_separate_folders_report_as_one_run(nips, tmp_path):
    shards = [run(nips, tmp_path / str(number), shard=(number, 2)) for number in range(2)]
    assert "Unfinished: 4 of 7" in su_jax.report(shards[0]).tables["rates"].markdown()
    (joined,) = su_jax.Results.of_all(shards)
    assert joined.rate("vgg16").n == 7


def test_a_short_last_batch(nips, tmp_path):
    single, batched = run(nips, tmp_path / "1"), run(nips, tmp_path / "4", batch_size=4)
    assert [record.target for record in batched.records()] == list(range(100, 107))
    assert all(np.mean(single.image(i) == batched.image(i)) > 0.98 for i in single.inputs())


def test_targets_by_rule_exclude_the_label(nips, tmp_path):
    two = su_jax.wrap(lambda x: x.mean(axis=(1, 2))[:, :2] - 0.1, name="two")
    chosen = run(nips / "images", tmp_path / "a", surrogates=two, victims=None, method="ifgsm")
    assert all(record.target != record.prediction("two", "clean") for record in chosen.records())
    least = run(su_jax.Dataset(nips, target="least-likely"), tmp_path / "b")
    expected = tiny.model().compiled_logits(tiny.images(7) / np.float32(255)).argmin(axis=1)
    assert [record.target for record in least.records()] == expected.tolist()


def test_an_untargeted_run_counts_leaving_the_label(nips, tmp_path):
    results = su_jax.Results(run(nips, tmp_path / "run", targeted=False, eval_at=[0]))
    assert results.rate("resnet50", 0) == (0, 7)
    assert results.rate("resnet50").k > 0


def test_a_resized_jpeg_is_saved_as_png_beside_its_clean_version(tmp_path):
    Image.fromarray(tiny.images(1, side=50)[0, :30]).save(tmp_path / "a.jpg")
    result = run(su_jax.Dataset(tmp_path / "a.jpg", size=24), tmp_path / "run")
    assert Image.open(tmp_path / "run" / "images" / "a.png").format == "PNG"
    assert np.abs(result.image("a").astype(int) - result.image("a", "clean")).max() == 16


@pytest.mark.parametrize(
    ("shift", "cause"), [(1, "one too high"), (-1, "one too low"), (7, "devkit")]
)
def test_labels_near_chance_stop_the_run_before_it_starts(nips, tmp_path, shift, cause):
    lines = [f"{i:04d}e88,{c + 1 + shift}" for i, c in enumerate(tiny.labels(tiny.images(7)))]
    (nips / "images.csv").write_text("\n".join(["ImageId,TrueLabel", *lines]))
    with pytest.raises(su_jax.InputError, match=f"near chance.*{cause}"):
        run(nips, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert len(list(run(nips, tmp_path / "run", trust_labels=True).records())) == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 8}, "steps was 9, and is now 8"),
        ({"seed": 1}, "seed was 0"),
        ({"epsilon": 0.01}, "epsilon was"),
        ({"loss": "ce"}, "method.loss.part was Logit"),
        ({"surrogates": "densenet121"}, "surrogates.resnet50"),
        ({"method": su_jax.make_method(crop_area=0.2)}, "method.views"),
    ],
)
def test_resuming_with_other_settings_is_refused(nips, tmp_path, change, message):
    run(nips, out := tmp_path / "run", shard=(0, 7))
    before = tiny.contents(out, ["**/*.json", "**/*.png"])
    with pytest.raises(su_jax.InputError, match=message):
        run(nips, out, **change)
    assert tiny.contents(out, ["**/*.json", "**/*.png"]) == before


def test_moved_data_resumes_and_changed_data_is_refused(nips, tmp_path):
    run(nips, out := tmp_path / "run", shard=(0, 7))
    moved = nips.rename(tmp_path / "moved")
    run(moved, out, shard=(1, 7))
    Image.fromarray(tiny.images(1, seed=9)[0]).save(moved / "images" / "0005e88.png")
    with pytest.raises(su_jax.InputError, match="differ: 0005e88"):
        run(moved, out)


def test_a_second_writer_is_refused_but_another_shard_is_not(nips, tmp_path):
    with RunWriter(out := tmp_path / "run", Shard(0, 2)):
        for shard in ((0, 2), (0, 1), (1, 3)):
            with pytest.raises(su_jax.InputError, match="Another process"):
                run(nips, out, shard=shard)
        assert len(list(run(nips, out, shard=(1, 2)).records())) == 3


def test_inputs_are_never_overwritten(nips):
    before = tiny.contents(nips, ["**/*.*"])
    for out in (nips, nips / "images", nips / "images.csv"):
        with pytest.raises(su_jax.InputError, match=r"is not a run|is a file"):
            run(nips, out)
    assert tiny.contents(nips, ["**/*.*"]) == before


def test_names_stay_text_and_inside_the_folder(nips, tmp_path):
    shutil.copy(nips / "images" / "0000e88.png", nips / "x.png")
    shutil.copy(nips / "images" / "0001e88.png", nips / "images" / "x.png")
    shutil.copy(nips / "images" / "0002e88.png", nips / "images" / "=1+1.png")
    (nips / "images.csv").write_text("filename,label\n../x.png,1\nx.png,1\n=1+1.png,1\n")
    with pytest.warns(UserWarning, match="does not list"):
        run(nips, out := tmp_path / "run", trust_labels=True)
    assert {path.name for path in (out / "images").iterdir()} == {
        "%2E.%2Fx.png",
        "x.png.png",
        "=1+1.png",
    }
    assert {row["id"] for row in rows(out)} == {"../x", "x.png", "'=1+1"}


def test_a_deleted_image_is_made_again(nips, tmp_path):
    run(nips, out := tmp_path / "run")
    before = tiny.contents(out)
    (out / "images" / "0003e88.png").unlink()
    run(nips, out)
    assert tiny.contents(out) == before


def test_images_are_streamed_not_held(tmp_path):
    def peak(count):
        (folder := tmp_path / f"data{count}").mkdir()
        for index, image in enumerate(tiny.images(count, side=96)):
            Image.fromarray(image).save(folder / f"{index}.png")
        tracemalloc.start()
        run(
            su_jax.Dataset(folder, target=1),
            tmp_path / f"run{count}",
            method="ifgsm",
            steps=0,
            victims=[],
        )
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    peak(1)  # compiles
    assert (peak(120) - peak(20)) / 100 < 96 * 96 * 3 / 4
