import numpy as np
import pytest

from regard.kernels import ThreadPool, variants

from .runner import Runner


@pytest.fixture(scope="session")
def pool():
    return ThreadPool(2)


@pytest.fixture(params=variants())
def kernels(request, pool):
    return Runner(request.param, pool)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def normal(rng):
    return lambda *shape: rng.standard_normal(shape, np.float32)
