import numpy as np

import bayeslin as bl
from bayeslin.datasets import co2, co2_path


def test_every_week_is_there_and_gaps_are_nan():
    data = co2()
    assert (str(data["date"][0]), str(data["date"][-1])) == ("1958-03-29", "2001-12-29")
    assert (np.diff(data["date"]) == np.timedelta64(7, "D")).all()
    assert (data["co2"][0], data["co2"][-1]) == (316.1, 371.5)
    assert np.isnan(data["co2"]).sum() == 59


def test_the_file_and_the_columns_give_the_same_fit():
    from_file, from_columns = (bl.fit("co2 ~ date", data) for data in (co2_path(), co2()))
    assert from_file.n_rows == 2225
    np.testing.assert_allclose(from_file.coef.mean, from_columns.coef.mean, rtol=1e-9)
