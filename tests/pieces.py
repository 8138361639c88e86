"""The core's own pieces, for tests that call it directly in NumPy."""

import numpy as np

from ibjax.bottleneck.model.rule import DirectRule, Source
from ibjax.tables.dense import DenseTable


def rule_of(table, beta):
    cells = np.atleast_3d(table) / np.sum(table)
    return DirectRule(Source.of(DenseTable(cells)), np.float64(beta), np.float64(1))
