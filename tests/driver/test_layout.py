import jax
import pytest

from su_jax.driver import layout


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="is about a CPU's cores")
@pytest.mark.parametrize(
    ("cores", "passes", "size"), [(3, 2, 3), (64, 2, 8), (64, 6, 2), (4, 99, 1)]
)
def test_a_cpus_batch_fills_its_cores_within_a_bound_on_memory(monkeypatch, cores, passes, size):
    monkeypatch.setattr(layout, "usable_cores", lambda: cores)
    assert layout.Layout(1000, None, (299, 299, 3), passes).size == size
