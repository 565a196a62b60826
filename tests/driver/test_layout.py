from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import su_jax
from su_jax import hardware
from su_jax.driver import layout
from su_jax.driver.batches import BatchAttacker
from su_jax.measures.scoring import Scorer
from tests import tiny


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="is about a CPU's cores")
@pytest.mark.parametrize(
    ("cores", "passes", "size"), [(3, 2, 3), (64, 2, 8), (64, 6, 2), (4, 99, 1)]
)
def test_a_cpus_batch_fills_its_cores_within_a_bound_on_memory(monkeypatch, cores, passes, size):
    monkeypatch.setattr(hardware, "usable_cores", lambda: cores)
    assert layout.Layout(1200, None, (299, 299, 3), passes).size == size


@given(st.integers(1, 3000), st.integers(1, 130), st.integers(2, 8))
@example(1000, 118, 8)
def test_batches_are_balanced_so_that_little_is_padding(count, most, devices):
    with mock.patch.object(layout, "Mesh"):
        found = layout.Layout(count, most, (9, 9, 3), devices=jax.devices()[:1] * devices)
    batches = -(-count // found.size)
    assert found.per_device <= most
    assert batches == -(-count // (most * len(found.devices)))
    assert batches * found.size - count < batches * len(found.devices)


@pytest.fixture
def one_lane(monkeypatch):
    """Run a batch as an accelerator does: several images in one program."""
    monkeypatch.setattr(layout, "_is_lone_cpu", lambda devices: False)


@pytest.mark.parametrize("method", ["ifgsm", pytest.param("ftm-su", marks=pytest.mark.slow)])
def test_padded_batches_of_several_images_give_each_its_own_result(method, request):
    arguments = tiny.model(), tiny.images(7), np.arange(7), method
    options = {"steps": 4, "precision": "float32", "record_gradient_norms": True}
    alone = su_jax.attack(*arguments, **options)
    request.getfixturevalue("one_lane")
    together = su_jax.attack(*arguments, batch_size=4, **options)
    assert (np.mean(alone.images == together.images, axis=(1, 2, 3)) > 0.99).all()
    np.testing.assert_allclose(together.gradient_norms, alone.gradient_norms, rtol=0.05)


def attackers_layout():
    setup = su_jax.init(tiny.model(), tiny.images(1), [1], "ifgsm").setup
    return BatchAttacker(setup, 64, (24, 24, 3), [1], None).layout


def scorers_layout():
    return Scorer(tiny.model(), 64, (24, 24, 3)).layout


@pytest.mark.slow
@pytest.mark.usefixtures("one_lane")
@pytest.mark.parametrize("make_layout", [attackers_layout, scorers_layout])
def test_the_batch_shrinks_until_the_compiled_program_fits(monkeypatch, make_layout):
    needs, measure = [], layout._memory_needed
    monkeypatch.setattr(layout, "_suitable_batch_size", lambda *_: 16)
    monkeypatch.setattr(layout, "_memory_needed", lambda c: needs.append(measure(c)) or needs[-1])

    def size_within(room):
        monkeypatch.setattr(hardware, "free_memory", lambda device: room)
        return make_layout().size

    assert size_within(2**40) == 16
    assert size_within(room := needs[0] // 3) in (4, 5)
    assert needs[-1] <= room
