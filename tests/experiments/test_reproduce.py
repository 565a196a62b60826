import csv
import re

import jax
import numpy as np
import pytest

import su_jax
from su_jax.experiments.published import published_rate
from tests import tiny

NETWORKS = "densenet121,vgg16"
FIGURES = {"scales", "layers", "convergence", "universality", "feature-dominance"}


def counting(name, passes):
    """A tiny network that notes how many images each of its backward passes had."""

    @jax.custom_vjp
    def counted(images):
        return images

    def backward(_, gradient):
        jax.debug.callback(lambda corners: passes.append(len(corners)), gradient[:, 0, 0, 0])
        return (gradient,)

    counted.defvjp(lambda images: (images, None), backward)

    model = tiny.model(name)

    def network(images):
        logits, features = model.logits_and_features(counted(images))
        return logits, {int(layer[-1]): value for layer, value in features.items()}

    return su_jax.wrap(network, name=name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("experiment", "only"),
    [("ensembles", "dtmi-su_logit"), ("combinations", "dtmi-admix-su_logit")],
)
def test_the_stated_cost_is_the_number_of_passes_that_are_made(nips, tmp_path, experiment, only):
    passes = []
    names = ("densenet121", "vgg16", "resnet50")
    data, networks = su_jax.Dataset(nips, limit=2, size=24), [counting(n, passes) for n in names]

    def made(steps):
        options = {"networks": networks, "surrogate": names[0], "only": only}
        plan = su_jax.Plan(experiment, data, steps=steps, **options)
        passes.clear()
        plan.run(tmp_path / str(steps))
        jax.effects_barrier()
        return sum(passes), int(re.search(r"cost (\S+) passes", plan.cost())[1].replace(",", ""))

    # The difference leaves out the passes that check the models.
    counted, stated = np.subtract(made(3), made(1))
    assert counted == stated > 0


@pytest.mark.slow
@pytest.mark.parametrize("experiment", su_jax.EXPERIMENTS)
def test_every_experiment_runs(cli, nips, tmp_path, experiment):
    out = tmp_path / "out"
    networks = NETWORKS + ",resnet50" * (experiment == "ensembles")
    options = ("--limit", 2, "--steps", 2, "--networks", networks, "--surrogate", "densenet121")
    printed = cli("reproduce", experiment, nips, "--out", out, *options)
    assert re.search(r"as in (Table \d|Figure \d|the appendix)", printed)
    assert "That will take about" in printed

    runs = [su_jax.Run(path.parent) for path in out.rglob("run.json")]
    assert sorted(run.path.name for run in runs) == sorted(su_jax.EXPERIMENTS[experiment].methods)
    assert len({str(run.settings.method) for run in runs}) == len(runs)
    assert list(out.glob("*.tex"))
    assert bool(list(out.glob("*.png"))) == (experiment in FIGURES)


def test_the_papers_grids_and_cost(cli, nips, tmp_path):
    def plan(name):
        return su_jax.Plan(name, nips)

    assert [len(plan(name).jobs) for name in ("single-model", "scales", "layers")] == [16, 16, 20]
    assert plan("ensembles").jobs[0].surrogates == ("densenet121", "vgg16", "inception_v3")
    printed = cli("reproduce", "single-model", nips, "--out", tmp_path / "out", "--dry-run")
    assert f"{4 * 2 * 3 * 300 * 7:,} passes" in printed
    assert not (tmp_path / "out").exists()


def test_a_part_of_an_experiment_keeps_its_own_comparisons(cli, nips, tmp_path):
    part = su_jax.Plan("components", nips, only=["both", "local"]).experiment
    assert (list(part.methods), part.pairs) == (["local", "both"], (("local", "both"),))
    command = ("reproduce", "ensembles", nips, "--out", tmp_path, "--dry-run", "--only")
    assert f"{4 * 3 * 3 * 300 * 7:,} passes" in cli(*command, "dtmi_ce,dtmi-su_ce")
    assert "Choose from dtmi_ce, dtmi-su_ce, dtmi_logit" in cli(*command, "dtmi", status=1)


@pytest.mark.slow
def test_published_figures_stand_beside_ours_only_where_comparable(tiny_zoo, nips, tmp_path):
    def published(experiment):
        networks = [tiny.model("densenet121"), tiny.model("vgg16")]
        data = su_jax.Dataset(nips, limit=1, size=299)
        options = {"networks": networks, "surrogate": "densenet121", "only": "dtmi_ce"}
        su_jax.Plan(experiment, data, steps=20, **options).run(tmp_path / "out")
        with (tmp_path / "out" / f"{experiment}.csv").open() as file:
            return [row.get("Published") for row in csv.DictReader(file)]

    assert published("single-model") == ["7.7"]
    assert published("small-budget") == [None]
    assert published_rate("dtmi logit", "inception_v3", "vgg16_bn", 300) == 3.7
