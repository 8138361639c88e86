"""Answers worked out in plain NumPy, with none of ibjax's code."""

import numpy as np

SMALL = (4, 3, 2)
"""Tables are padded to this shape where they fit, so that the tests share one compiled solve."""


def seeded(seed, shape=SMALL, concentration=0.5):
    return np.random.default_rng(seed).dirichlet(np.full(np.prod(shape), concentration)).reshape(shape)


def padded(table, shape=SMALL):
    table = np.atleast_3d(np.asarray(table, float))
    return np.pad(table, [(0, want - have) for want, have in zip(shape, table.shape, strict=True)])


def entropy(p):
    p = np.asarray(p, float)
    return -(p[p > 0] * np.log2(p[p > 0])).sum()


def binary_entropy(chance):
    return entropy([chance, 1 - chance])


def rate_and_relevance(table, encoder):
    """I(X;U|Z) and I(Y;U|Z), from the whole joint p(x,y,z,u)."""
    table = np.atleast_3d(np.asarray(table, float))
    joint = (table / table.sum())[..., None] * np.asarray(encoder, float)[:, None, None, :]

    def given_z(abz):
        return entropy(abz.sum(0)) + entropy(abz.sum(2)) - entropy(abz) - entropy(abz.sum((0, 2)))

    return given_z(joint.sum(1)), given_z(joint.sum(0))


def objective(table, encoder, lam):
    rate, relevance = rate_and_relevance(table, encoder)
    return lam * relevance - (1 - lam) * rate


def assert_fit_for_accelerators(module):
    """A lowered program calls nothing on the host, and none of its products may round to TF32 or bfloat16."""
    products = [line for line in module.splitlines() if "stablehlo.dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
    assert "callback" not in module and "lapack" not in module


def generalised(table, encoder, lam, alpha):
    """The objective with H(U|Z) − α·H(U|X) in the place of the rate."""
    mass = np.atleast_3d(table).sum((1, 2)) / np.sum(table)
    noise = entropy(mass[:, None] * encoder) - entropy(mass)
    return objective(table, encoder, lam) - (1 - lam) * (1 - alpha) * noise


def iterated(table, encoders, beta, alpha, n_steps):
    """The plain rule on a stack of encoders."""
    table = np.atleast_3d(table)
    rows = table / table.sum((1, 2), keepdims=True)
    for _ in range(n_steps):
        joint = np.einsum("xyz,sxu->syzu", table, encoders, optimize=True) + 1e-200
        weights = beta * np.log(joint) + (1 - beta) * np.log(joint.sum(1, keepdims=True))
        logits = np.einsum("xyz,syzu->sxu", rows, weights, optimize=True) / max(alpha, 1e-9)
        encoders = np.exp(logits - logits.max(2, keepdims=True))
        encoders /= encoders.sum(2, keepdims=True)
    return encoders
