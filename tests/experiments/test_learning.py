"""The learning experiments run, and what the docs claim of them holds."""

import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB

import ibjax
from experiments.data import datasets
from experiments.studies import (
    categorical_tables,
    excess_risk,
    region,
    text_categorisation,
    text_methods,
)
from ibjax.estimators import MultiTaskClassifier
from tests.oracles import objective, seeded


@pytest.mark.parametrize(
    ("study", "heading"),
    [
        (region, "Optimum V"),
        (excess_risk, "Best rate"),
        (text_categorisation, "SVM"),
    ],
)
def test_a_quick_run_prints_its_table_and_saves_its_figure(study, heading, tmp_path, capsys):
    study.main(["--quick", "--out", str(tmp_path)])
    printed = capsys.readouterr().out
    assert heading in printed and "nan" not in printed
    assert len(list(tmp_path.glob("*.png"))) == 1


def test_the_papers_objective_lies_between_those_of_successive_encoders():
    table, old = seeded(0, (8, 3, 2)), np.random.default_rng(0).dirichlet(np.ones(8), 8)
    new = np.asarray(ibjax.step(table, old, 0.9, rule="paper"))
    assert region.paper_objective(table, 0.9, old, old) == pytest.approx(objective(table, old, 0.9))
    assert (
        objective(table, old, 0.9) < region.paper_objective(table, 0.9, new, old) < objective(table, new, 0.9)
    )


def test_the_best_rate_is_inside_rises_with_the_samples_and_is_found():
    rng, source = np.random.default_rng(1), datasets.nested_source(1)
    trials = [excess_risk.run_trial(source, size, rng) for size in (2000, 16_000)]
    for _, excess, best, chosen in trials:
        assert 0 < excess[best] < min(excess[0], excess[-1]) - 1e-3
        assert excess[chosen] < excess[best] + 0.05
    assert trials[1].rate[trials[1].best] > trials[0].rate[trials[0].best] + 1


@pytest.mark.parametrize("source", [datasets.random_source, datasets.related_tasks, datasets.nested_source])
def test_a_synthetic_source_has_uniform_inputs_and_tasks(source):
    np.testing.assert_allclose(source(0, (10, 3, 2)).sum(1), 1 / 20)


def test_the_clusters_accuracy_on_20_newsgroups(data_folder):
    corpus = datasets.newsgroups(data_folder)
    assert corpus.train.counts.shape == (11_269, 53_975)
    assert text_methods.flat(corpus, 50, seed=0)[0] >= 79.5
    assert text_methods.hierarchical(corpus, 50, seed=0)[0] >= 79.5
    assert text_methods.hierarchical(corpus, 20, seed=0)[0] >= 77


def test_the_clusters_accuracy_on_clinc150(data_folder):
    assert text_methods.hierarchical(datasets.clinc150(data_folder), 50, seed=0)[0] >= 75


@pytest.mark.parametrize("read", [datasets.nursery, datasets.mushroom, datasets.solar_flare])
def test_the_log_loss_is_close_to_categorical_naive_bayes_or_lower(read, data_folder):
    inputs, labels = read(data_folder)
    codes, test = inputs.apply(lambda column: column.factorize()[0]), np.arange(len(inputs)) % 7 < 2
    x, y = codes[~test], labels[~test]
    ours = [MultiTaskClassifier(cv=3, random_state=0).fit(x, y)]
    plain = [CategoricalNB(min_categories=codes.max() + 1).fit(x, task) for _, task in y.items()]
    losses = [
        categorical_tables.log_loss(models, codes[test], labels[test], len(x)) for models in (ours, plain)
    ]
    assert losses[0] <= losses[1] + 0.02


def test_a_quick_run_on_the_tables(data_folder, capsys):
    categorical_tables.main(["--quick", "--data", str(data_folder)])
    assert "| Solar flare | 100 |" in capsys.readouterr().out
