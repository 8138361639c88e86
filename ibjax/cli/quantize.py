"""Put each value of X in one of N clusters, so as to keep the most relevance I(Y;U|Z), in bits."""

import math
from argparse import Namespace
from functools import partial

import ibjax
from ibjax import plot
from ibjax.bottleneck.model.problem import problem_of
from ibjax.cli import options, output, source
from ibjax.cli.options import INDEX, Option
from ibjax.io import limits
from ibjax.io.saved import Saved

OPTIONS = options.TABLE | {
    "solving": [
        options.CLUSTERS._replace(more={"required": True}),
        Option("--contiguous", "each cluster is a run of inputs, in their order"),
        Option("--symmetric", "mirrored inputs get mirrored clusters"),
        Option("--seed N", "for the noise of the annealing", INDEX),
        *options.limits("the least gain that is worth more moves (default: 1e-10)"),
    ],
    "output": [
        Option("--members", "list the cluster of each input instead"),
        options.FORMAT,
        options.plot("the encoder"),
        options.SAVE,
    ],
}


def run(arguments: Namespace) -> None:
    counts = source.read(arguments)
    n_clusters = min(arguments.clusters, counts.shape[0])
    cells = n_clusters * (counts.shape[0] + math.prod(counts.shape[1:]))
    if arguments.save:
        limits.check_saved(cells)
    if arguments.members or arguments.plot:
        limits.check_cells(cells, "the encoder")
    settings = {"contiguous": arguments.contiguous, "symmetric": arguments.symmetric, "key": arguments.seed}
    found = source.solved(ibjax.quantize, arguments, problem_of(counts), n_clusters, **settings)
    names = ["clusters", "rate", "relevance", "risk", "lost", "converged"]
    figures = found.n_active, found.rate, found.relevance, found.risk, found.gap, found.converged
    rows = [[figure.item() for figure in figures]]
    if arguments.members:
        members = zip(source.label_texts(counts, "x"), found.encoder.argmax(1).tolist(), strict=True)
        names, rows = ["x", "cluster"], [*map(list, members)]
    try:
        output.write_files(arguments, [partial(plot.encoder, found)], Saved(found, counts.row_mass()))
    finally:
        output.write_rows(names, rows, arguments.format)
