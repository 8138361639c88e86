"""The baseline: reverse annealing with the direct rule, in NumPy.

It has one cluster for each row, starts next to the identity at the largest β, and hands each encoder on to
the next β. A point ends when its merit gains under 1e-9 nats, or after 5,000 steps.
"""

import numpy as np

LEAST_GAIN = 1e-9
MAX_STEPS = 5000
KEPT_BYTES = 30 * 2**20


def anneal(table: np.ndarray, betas: np.ndarray, least_gain: float = LEAST_GAIN) -> list[np.ndarray]:
    """An encoder for each of the rising `betas`. `table` is p(x,y,z) with no empty row."""
    # The hint that ibjax gives glibc, which then keeps the temporary arrays.
    np.empty(KEPT_BYTES, np.uint8)
    cells = table.reshape(len(table), -1)
    row_mass = cells.sum(1)
    rows = cells / row_mass[:, None]

    def step(encoder: np.ndarray, beta: float) -> tuple[np.ndarray, float]:
        joint = np.maximum(cells.T @ encoder, 1e-300).reshape(*table.shape[1:], -1)
        by_task = joint.sum(0)
        logits = rows @ (np.log(by_task) + beta * np.log(joint / by_task)).reshape(cells.shape[1], -1)
        peak = logits.max(1)
        # The floor keeps subnormal numbers, which are slow, out of the next product.
        moved = np.exp(np.maximum(logits - peak[:, None], -300))
        norm = moved.sum(1)
        moved /= norm[:, None]
        return moved, row_mass @ (peak + np.log(norm)) / (1 + beta)

    found = [0.99 * np.eye(len(table)) + 0.01 / len(table)]
    for beta in reversed(betas):
        encoder, merit = found[-1], -np.inf
        for _ in range(MAX_STEPS):
            before = merit
            encoder, merit = step(encoder, beta)
            if merit - before < least_gain:
                break
        found.append(encoder)
    return found[:0:-1]
