import numpy as np
import pytest

from bayeslin.data.labels import Labels, union


def names(labels):
    return [None if code < 0 else str(labels.levels[code]) for code in labels.codes]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.array([308, 308.0, " 308", "308.0", "007", None], dtype=object), [*["308"] * 4, "007", None]),
        (np.array([308.0, np.nan, 0.5]), ["308", None, "0.5"]),
        (np.array([0.1, np.inf], dtype=np.float32), ["0.1", "inf"]),
        (np.array([-(2**63), 2**63 - 1]), [str(-(2**63)), str(2**63 - 1)]),
        (np.array([2**64 - 1], dtype=np.uint64), [str(2**64 - 1)]),
        (np.ma.masked_equal([1, 2], 2), ["1", None]),
        ([True, False], ["True", "False"]),
        (["TRUE", "false", "1.10", "1.1"], ["True", "False", "1.10", "1.1"]),
        (["Zu\u0308rich", "New\u00a0 York "], ["Zürich", "New York"]),
        (np.array(["2024-01-02", "NaT"], dtype="M8[ns]"), ["2024-01-02", None]),
        (np.array([np.nan]), [None]),
    ],
)
def test_each_level_has_one_name(values, expected):
    assert names(Labels.of(values)) == expected


def test_slices_find_their_positions_in_any_list_of_levels():
    labels = Labels.of([10, 2, 7, 2])
    assert labels[1:].present().tolist() == [2, 7]
    for _ in range(2):
        assert labels[:3].positions(union(np.array(["10", "2"]))).tolist() == [1, 0, -1]
        assert labels[1:].positions(union(np.array(["7", "a", "10"]))).tolist() == [-1, 1, -1]
