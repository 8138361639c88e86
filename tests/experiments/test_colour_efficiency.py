import numpy as np
import pytest

import ibjax
from experiments.data import datasets
from experiments.data.colour_survey import mode_map, read_naming, rotated, srgb
from experiments.studies.colour_efficiency import least_informative_prior

ANSWERS = "language,chip,term\n007,1,NA\n007,1,b\n007,1,b\n007,2,NA\n"


@pytest.mark.parametrize(
    "text",
    [
        ANSWERS,
        "\ufeff" + ANSWERS.replace(",", " ; ").replace("\n", "\r\n").replace("chip", "Chip"),
        "chip,term,count,language\n2,NA,5,007\n1,b,2,007\n1,NA,1,007\n",
    ],
)
def test_answers_become_counts(tmp_path, text):
    (path := tmp_path / "naming.csv").write_bytes(text.encode())
    counts = read_naming(path, 3)["007"]
    assert counts.loc[1].to_dict() == {"NA": 1, "b": 2}
    assert (counts > 0).loc[[2, 3]].to_numpy().tolist() == [[True, False], [False, False]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANSWERS.replace("term", "word"), r"lacks the columns \['term'\]"),
        (ANSWERS + "007,3,b\n", "answer 5 needs a chip from 1 to 2"),
        (ANSWERS + "007,2\n", "answer 5 needs"),
        (ANSWERS + "007,E29,b\n", "answer 5 needs"),
    ],
)
def test_doubtful_answers_are_refused(tmp_path, text, message):
    (path := tmp_path / "naming.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_naming(path, 2)


def test_rotation_moves_the_hues_and_keeps_the_greys(data_folder):
    model = datasets.colour_model(data_folder)
    system, grey = np.eye(330), model.grid[:, 1] == 0
    turned = rotated(model, system, 15)
    assert ((turned == system).all(1) == grey).all()
    np.testing.assert_array_equal(rotated(model, turned, 25), system)


def test_the_prior_is_the_mean_of_those_that_reach_capacity():
    z_channel, clean = np.array([[1, 0], [0.5, 0.5], [0, 0]]), np.eye(3)
    expected = (np.array([0.6, 0.4, 0]) + 1 / 3) / 2
    np.testing.assert_allclose(least_informative_prior([z_channel, clean]), expected, atol=1e-4)


def test_a_mode_map_shows_each_term_in_its_mean_colour():
    cielab = np.array([[100, 0, 0], [0, 0, 0], [53.24, 80.09, 67.2]])
    np.testing.assert_allclose(srgb(cielab), [[1, 1, 1], [0, 0, 0], [1, 0, 0]], atol=3e-3)
    model = datasets.ColourModel(np.full(3, 1 / 3), np.eye(3), cielab, np.array([[0, 0], [9, 0], [6, 2]]))
    chart = mode_map(model, np.eye(2)[[0, 0, 1]])
    np.testing.assert_allclose(chart[[0, 9, 6], [0, 0, 2]], [[0.466] * 3] * 2 + [[1, 0, 0]], atol=3e-3)


def test_a_language_gets_its_own_beta_from_a_curve_that_starts_past_it(data_folder):
    model = datasets.colour_model(data_folder)
    counts = read_naming(data_folder / "colour" / "wcs_naming.csv.gz", 330)["1"]
    problem = ibjax.Problem.from_conditional(model.p_x, model.p_y_given_x)
    found = ibjax.efficiency(problem, counts, curve=ibjax.sweep(problem, beta=[1.136]))
    assert (found.inefficiency, found.beta) == pytest.approx((0.1525, 1.0244), abs=1e-4)
