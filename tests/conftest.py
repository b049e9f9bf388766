import matplotlib
import pytest
from hypothesis import settings

from tests.data import make_data

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def data():
    return make_data()
