"""Muon's orthogonalisation, against the singular value decomposition."""

from contextlib import nullcontext

import pytest
import torch

from regard.train.muon import orthogonalized
from regard.train.precision import narrow_products


def with_singular_values(values, rows, columns):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, rows, columns), full_matrices=False)
    return left, right, left * values @ right


@pytest.mark.parametrize("precision", [nullcontext, narrow_products])
@pytest.mark.parametrize("shape", [(40, 40), (40, 100), (100, 40), (5, 7)])
def test_singular_values_come_near_one_and_their_vectors_stay(shape, precision):
    left, right, x = with_singular_values(torch.logspace(0, -1.7, min(shape)) * 1e-4, *shape)
    with precision():
        core = left.mT @ orthogonalized(x, iterations=5) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert 0.65 < values.min() <= values.max() < 1.02
    assert (core - values.diag_embed()).abs().max() < 0.1


@pytest.mark.parametrize("precision", [nullcontext, narrow_products])
@pytest.mark.parametrize("iterations", [1, 5, 10])
def test_a_matrix_of_rank_one_keeps_its_direction(iterations, precision):
    left, right, x = with_singular_values((torch.arange(40) == 0).float(), 40, 64)
    with precision():
        result = orthogonalized(x, iterations)
    assert torch.linalg.matrix_norm(result, 2).max() < 1.02
    assert (left.mT @ result @ right.mT)[:, 0, 0].min() > 0.6


def test_zero_stays_zero():
    assert not orthogonalized(torch.zeros(2, 40, 40), 5).any()
