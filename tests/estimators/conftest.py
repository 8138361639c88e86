import pytest

from experiments.datasets import synthetic_corpus


@pytest.fixture(scope="session")
def corpus():
    return synthetic_corpus(0)
