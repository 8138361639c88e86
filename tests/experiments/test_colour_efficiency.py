import numpy as np
import pytest

from experiments import datasets
from experiments.colour_efficiency import prototype_system, read_naming, rotated

ANSWERS = "language,chip,term\n007,1,NA\n007,1,b\n007,1,b\n007,2,NA\n"


@pytest.mark.parametrize(
    "text",
    [
        ANSWERS,
        "\ufeff" + ANSWERS.replace(",", " ; ").replace("\n", "\r\n").replace("chip", "Chip"),
        "chip,term,count,language\n2,NA,5,007\n1,b,2,007\n1,NA,1,007\n",
    ],
)
def test_answers_become_an_encoder(tmp_path, text):
    (path := tmp_path / "naming.csv").write_bytes(text.encode())
    np.testing.assert_allclose(read_naming(path, 2)["007"], [[1 / 3, 2 / 3], [1, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ANSWERS.replace("term", "word"), r"lacks the columns \['term'\]"),
        (ANSWERS + "007,3,b\n", "answer 5 needs a chip from 1 to 2"),
        (ANSWERS + "007,2\n", "answer 5 needs"),
        (ANSWERS + "007,E29,b\n", "answer 5 needs"),
        (ANSWERS + "other,1,b\n", "language other has no answer for chip 2"),
    ],
)
def test_doubtful_answers_are_refused(tmp_path, text, message):
    (path := tmp_path / "naming.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_naming(path, 2)


def test_rotation_moves_the_hues_and_keeps_the_greys(data_folder):
    model = datasets.colour_model(data_folder)
    system, grey = prototype_system(model, 6), model.grid[:, 1] == 0
    turned = rotated(model, system, 15)
    assert ((turned == system).all(1) == grey).all()
    np.testing.assert_array_equal(rotated(model, turned, 25), system)
