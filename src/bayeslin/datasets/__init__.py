"""Data that comes with the package, for the demo and the manual."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def co2_path() -> Path:
    """The CSV file that `co2` reads."""
    return Path(__file__).with_name("co2.csv")


def co2() -> dict[str, NDArray[Any]]:
    """Weekly mean CO2 in the air at Mauna Loa Observatory, Hawaii, from March 1958 to December 2001.

    The columns are `date` (datetime64) and `co2` (parts per million by volume). Of the 2,284 weeks, 59 have
    no measurement and hold NaN.

    The series is in the public domain, and is the one that statsmodels distributes, with its dates written
    as ISO 8601. It was measured by C. D. Keeling and T. P. Whorf (2004, Scripps Institution of Oceanography)
    and published by the Carbon Dioxide Information Analysis Center, Oak Ridge National Laboratory.
    """
    dates, levels = np.loadtxt(co2_path(), dtype=str, delimiter=",", skiprows=1, unpack=True)
    return {"date": dates.astype("datetime64[D]"), "co2": np.where(levels == "", "nan", levels).astype(float)}
