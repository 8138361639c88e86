"""The pictures of `ibjax.plot`, for the sum of two dice and the first of them."""

import jax

import ibjax
from experiments.common import new_figure, parser, save_figure
from ibjax import examples, plot


def main() -> None:
    options = parser(__doc__).parse_args()
    jax.config.update("jax_enable_x64", True)
    table, labels = examples.binary() if options.quick else examples.dice()
    problem = ibjax.Problem.from_joint(table).with_labels(labels)
    curve = ibjax.sweep(problem)
    middle = curve[len(curve) // 2]
    figure, axes = new_figure(2, 2)
    figure.set_size_inches(11, 7.5)
    plot.curve(curve, problem, ax=axes[0])
    plot.splitting(curve, ax=axes[1])
    plot.encoder(middle, ax=axes[3])
    plot.merge_tree(ibjax.merge_tree(problem), ax=axes[2])
    save_figure(figure, options.out, "plots")


if __name__ == "__main__":
    main()
