"""LAMB, against its formula."""

import numpy as np
import pytest
import torch
from toy_training import Regression, assert_same_run, regress

from regard.train import TrainSettings
from regard.train.lamb import Lamb


def by_the_formula(w, gradients, rate, decay):
    m = v = 0
    for g in gradients:
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        s = m / (np.sqrt(v) + 1e-6) + decay * w
        size, length = min(np.linalg.norm(w), 10), np.linalg.norm(s)
        w = w - rate * max(size / length if size and length else 1, 0.25) * s
    return w


@pytest.mark.parametrize(
    ("weights", "gradients", "decay"),
    [(3, 1, 0.1), (50, 1, 0.1), (0.01, 1, 0.1), (0, 1, 0), (1, 0, 0), (1, 1e-6, 0)],
    ids=["usual", "a norm above 10", "the least trust", "zero weights", "zero gradients", "near epsilon"],
)
def test_each_tensor_follows_the_formula(weights, gradients, decay):
    draw = np.random.default_rng(0)
    start = {"matrix": weights * draw.normal(size=(2, 3)), "vector": weights * draw.normal(size=2)}
    steps = [{name: gradients * draw.normal(size=w.shape) for name, w in start.items()} for _ in range(5)]
    tensors = {name: torch.tensor(w) for name, w in start.items()}
    lamb = Lamb(tensors, TrainSettings(learning_rate=0.2, beta2=0.999, epsilon=1e-6), decay)
    for step in steps:
        lamb.step({name: torch.tensor(g) for name, g in step.items()}, 0.5)
    for name, w in start.items():
        expected = by_the_formula(w, [step[name] for step in steps], 0.1, decay)
        np.testing.assert_allclose(tensors[name], expected, rtol=1e-9)


def test_a_module_learns_by_it_and_resumes_exactly(tmp_path):
    whole = regress(Regression(), tmp_path / "whole", steps=90, optimizer="lamb")
    assert whole.scores["loss"] < Regression().validate()["loss"] / 10
    assert whole.scores != regress(Regression(), tmp_path / "adam", steps=90).scores
    regress(Regression(), tmp_path / "cut", steps=90, optimizer="lamb", pause_at=20)
    regress(Regression(), tmp_path / "cut", steps=90, optimizer="lamb", resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "cut")
