import functools
import http.server
import shutil
import sys
import threading

import numpy as np
import pytest

from su_jax import Dataset, InputError
from tests import tiny

tfds = pytest.importorskip("tensorflow_datasets", reason="TFDS is not installed")


@pytest.fixture(autouse=True)
def offline_tfds(tmp_path, monkeypatch, tiny_zoo):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.delenv("SU_JAX_NIPS2017", raising=False)
    visibility = tfds.core.visibility
    with visibility.set_availables_tmp([visibility.DatasetType.TFDS_PUBLIC]):
        yield


def loaded(source):
    (dataset := Dataset(source)).check()
    return [(i.id, i.label, i.target, dataset.pixels(i).tobytes()) for i in dataset.items]


def test_the_builder_takes_a_local_copy_and_notices_its_changes(nips, monkeypatch):
    monkeypatch.setenv("SU_JAX_NIPS2017", str(nips))
    assert loaded("tfds:nips2017") == loaded(nips)
    assert loaded("tfds:nips2017:validation[2:4]") == loaded(nips)[2:4]
    table = nips / "images.csv"
    table.write_text(table.read_text().replace(",101\n", ",901\n"))
    assert loaded("tfds:nips2017")[0][2] == 900
    assert "tensorflow" not in sys.modules
    with pytest.raises(InputError, match="Unknown split"):
        Dataset("tfds:nips2017:train")


def test_the_builder_downloads_an_archive(tmp_path, monkeypatch, cli):
    folder = tiny.write_nips(tmp_path / "site" / "repository-2e0b6d0" / "dataset", 3)
    shutil.make_archive(tmp_path / "pinned", "zip", tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/pinned.zip"
        monkeypatch.setattr("su_jax.data.nips2017.ARCHIVE_URL", url)
        try:
            assert loaded("tfds:nips2017") == loaded(folder)
        finally:
            server.shutdown()
    assert "/3 " in cli(
        "attack", "tfds:nips2017", "--out", tmp_path / "run", "--steps", 1, "--victims", ""
    )


@pytest.mark.parametrize(
    ("name", "labels", "expected"),
    [
        ("imagenette", [0, 1, 9], [("000000", 0), ("000001", 217), ("000002", 701)]),
        ("imagenet_v2", [5, 6, -1], [("0/x", 5), ("1/x", 6), ("2/x", None)]),
    ],
)
def test_tfds_own_features_map_to_imagenets_classes(nips, monkeypatch, name, labels, expected):
    """The real builders' features, filled with local files in place of their downloads."""
    builder = tfds.builder_cls(name)

    def splits(self, dl_manager):
        files = sorted((nips / "images").iterdir())
        names = ({"file_name": f"{i}/x.jpeg"} if name == "imagenet_v2" else {} for i in range(3))
        records = zip(files, labels, names, strict=False)
        return {"test": enumerate({"image": str(f), "label": c, **n} for f, c, n in records)}

    monkeypatch.setattr(builder, "_split_generators", splits)
    found = loaded(f"tfds:{name}")
    by_pixels = {row[3]: row[1] for row in found}  # TFDS shuffles
    assert [by_pixels[np.asarray(image).tobytes()] for image in tiny.images(3)] == [
        c for _, c in expected
    ]
    assert sorted(row[0] for row in found) == [image_id for image_id, _ in expected]
