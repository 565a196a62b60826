import importlib.util
import os

import hypothesis
import jax
import pytest

from tests import reference, tiny

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Many tests compile the same programs, so they share a cache, as do their subprocesses."""
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(config.cache.mkdir("jax")))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


def pytest_runtest_setup(item):
    if item.get_closest_marker("reference") and not reference.RECORDED.is_dir():
        pytest.skip("no recorded outputs: set SU_JAX_REFERENCE to their folder")
    if item.get_closest_marker("torch") and not importlib.util.find_spec("torchvision"):
        pytest.skip("the torch extra is not installed")


@pytest.fixture
def tiny_zoo(monkeypatch):
    """Stand tiny networks in for the real ones, wherever a network is named."""
    tiny.stand_in(monkeypatch.setattr)


@pytest.fixture
def nips(tmp_path):
    return tiny.write_nips(tmp_path / "nips2017")


@pytest.fixture
def cli(tiny_zoo, capsys):
    """Run the command in this process, and return its exit status and all that it printed."""
    from su_jax.cli import main

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        printed = "".join(capsys.readouterr())
        assert exited.value.code == status, printed
        return printed

    return run
