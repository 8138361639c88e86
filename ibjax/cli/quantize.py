"""Put each value of X in one of N clusters, so as to keep the most relevance I(Y;U|Z), in bits."""

import argparse

import numpy as np

import ibjax
from ibjax import plot
from ibjax.cli import family, values
from ibjax.cli.output import add_format_option, write_records, write_rows
from ibjax.cli.picture import add_plot_option, draw
from ibjax.cli.source import add_source_options, read_source, to_problem
from ibjax.io import limits
from ibjax.io.saved import Saved, write_saved


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_source_options(parser)
    group = parser.add_argument_group("solving")
    add = group.add_argument
    add(
        "--clusters", type=values.whole_number(1), required=True, metavar="N", help="the most clusters to use"
    )
    add("--contiguous", action="store_true", help="each cluster is a run of inputs, in their order")
    add("--symmetric", action="store_true", help="mirrored inputs get mirrored clusters")
    add("--seed", type=values.whole_number(0), metavar="N", help="for the noise of the annealing")
    family.add_limit_options(group, "the least gain that is worth more moves (default: 1e-10)")
    output = parser.add_argument_group("output")
    output.add_argument("--members", action="store_true", help="list the cluster of each input instead")
    add_format_option(output)
    add_plot_option(output, "the encoder")
    output.add_argument("--save", type=values.output_file, metavar="FILE", help="keep the encoder, as .npz")


def run(arguments: argparse.Namespace) -> None:
    counts = read_source(arguments)
    n_clusters = min(arguments.clusters, counts.shape[0])
    cells = n_clusters * (counts.shape[0] + int(np.prod(counts.shape[1:])))
    if arguments.save:
        limits.check_saved(cells)
    if arguments.members or arguments.plot:
        limits.check_cells(cells, "the encoder")
    settings = {"contiguous": arguments.contiguous, "symmetric": arguments.symmetric, "key": arguments.seed}
    found = family.solved(ibjax.quantize, arguments, to_problem(counts), n_clusters, **settings)
    try:
        if arguments.save:
            write_saved(arguments.save, Saved(found, counts.row_mass()))
        if arguments.plot:
            draw(arguments.plot, lambda ax: plot.encoder(found, ax=ax))
    finally:
        if arguments.members:
            clusters = np.asarray(found.encoder).argmax(1).tolist()
            write_rows(
                ["x", "cluster"],
                zip(family.label_texts(counts, "x"), clusters, strict=True),
                arguments.format,
            )
        else:
            fields = {
                "clusters": "n_active",
                "rate": "rate",
                "relevance": "relevance",
                "risk": "risk",
                "lost": "gap",
                "converged": "converged",
            }
            write_records(
                [{name: getattr(found, field).item() for name, field in fields.items()}], arguments.format
            )
