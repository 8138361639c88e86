import numpy as np

from ibjax.labelled.coding import factor, joined


def test_joined_columns_give_back_their_rows_and_are_found_among_other_labels():
    rows = np.random.default_rng(0).choice(np.array(["b", "a", None]), (40, 2))
    both = joined([factor(column, keep_missing=True) for column in rows.T])
    assert [list(both.labels[code]) for code in both.codes] == rows.tolist()
    assert both.labels[0] == ("a", "a") and both.labels[-1] == (None, None)
    assert both.codes_in([("c", "c"), ("b", None)]).tolist() == [
        1 if row == ["b", None] else -1 for row in rows.tolist()
    ]


def test_labels_that_cannot_be_sorted_stay_in_the_order_in_which_they_come():
    assert factor(np.array([2, "1", 1], object)).labels == (2, "1", 1)
