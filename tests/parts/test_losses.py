import jax
import numpy as np
import pytest
from scipy.special import softmax

import su_jax
from su_jax import parts

LOGITS = np.float32([2.0, -1.0, 0.5, 4.5, 1.0])
TARGET, LABEL = 0, 4


def value_and_gradient(name, logits=LOGITS):
    example = parts.Example(None, TARGET, LABEL, 0)
    return jax.value_and_grad(su_jax.LOSSES[name].of_example)(logits, example)


@pytest.mark.parametrize(("name", "divisor"), [("ce", 1), ("temperature", 5), ("margin", 2.5)])
def test_cross_entropies_treat_their_divisor_as_a_constant(name, divisor):
    value, gradient = value_and_gradient(name)
    probabilities = softmax(LOGITS / divisor)
    assert value == pytest.approx(-np.log(probabilities[TARGET]), rel=1e-5)
    np.testing.assert_allclose(gradient, (probabilities - np.eye(5)[TARGET]) / divisor, rtol=1e-4)


def test_margin_survives_a_tie():
    assert np.isfinite(value_and_gradient("margin", np.float32([0, 3, 3, 1, 1]))[1]).all()


@pytest.mark.parametrize(("of_label", "gap"), [(1.0, None), (3.0, 1.0)])
def test_po_trip_pushes_from_the_label_until_the_target_leads(of_label, gap):
    z = np.array([*LOGITS[:LABEL], of_label], float)
    u, v = z / np.abs(z).sum(), (1 - 1e-5) * np.eye(5)[TARGET]
    distance = np.arccosh(1 + 2 * (u - v) @ (u - v) / ((1 - u @ u) * (1 - v @ v)))
    triplet = gap / np.linalg.norm(z) + 0.007 if gap else 0
    value, _ = value_and_gradient("po-trip", np.float32(z))
    assert value == pytest.approx(distance + 0.01 * triplet, rel=1e-6)


def test_lead_pushes_down_each_rival_by_its_share():
    rivals = 0.9 * softmax(LOGITS[1:] / 1.5)
    np.testing.assert_allclose(value_and_gradient("lead")[1], [-1, *rivals], rtol=1e-5)
