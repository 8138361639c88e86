import pytest

from experiments.data.datasets import synthetic_corpus


@pytest.fixture(scope="session")
def corpus():
    return synthetic_corpus(0)
