from functools import partial

import pytest

from support.real_models import real_model


@pytest.fixture
def find(pytestconfig):
    """The path of a real model, by name."""
    return partial(real_model, pytestconfig)


@pytest.fixture(params=[True, False], ids=["optimized", "as-written"])
def optimize(request):
    return request.param
