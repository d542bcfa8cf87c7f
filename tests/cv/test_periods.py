"""The calendar's periods are worked out in NumPy. polars, which defines them, is the oracle."""

import numpy as np
import polars as pl
import pytest

import quantboost as qb
from quantboost.panel.calendar import index_values, period_starts, position_before

PERIODS = ["1y", "3y", "1q", "1mo", "7mo", "1y2mo", "1w", "3w", "1d", "10d", "36h", "1h", "1h30m"]


def calendars():
    rng = np.random.default_rng(0)
    days = np.datetime64("1965-01-01") + np.unique(rng.integers(0, 4000, 1500))
    yield pl.Series(days)
    yield pl.Series(days + rng.integers(0, 86_400_000, len(days)).astype("timedelta64[ms]"))
    # The clocks go back in this stretch.
    minutes = np.datetime64("2021-10-20", "ns") + np.arange(1500) * np.timedelta64(20, "m")
    yield pl.Series(minutes)
    for zone in ("UTC", "America/New_York", "Asia/Kolkata"):
        yield pl.Series(minutes).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)


@pytest.mark.parametrize("calendar", list(calendars()), ids=lambda calendar: str(calendar.dtype))
def test_periods_and_windows_match_polars(calendar):
    for period in PERIODS:
        starts = calendar[7:].dt.truncate(period).is_first_distinct().arg_true() + 7
        assert period_starts(calendar, period, 7).tolist() == starts.to_list(), period
    for length in [*PERIODS, "1mo2w3d4h"]:
        expected = calendar.search_sorted(calendar.dt.offset_by(f"-{length}"))
        for position in range(0, len(calendar), 41):
            assert position_before(calendar, position, length) == expected[position], length


@pytest.mark.parametrize(("period", "cause"), [("0d", "has no length"), ("1mo2d", "mixes units")])
def test_an_impossible_period_is_refused(period, cause):
    days = np.datetime64("2020-01-01") + np.arange(200)
    with pytest.raises(qb.InputError, match=cause):
        list(qb.WalkForward(2, period).split(days, groups=days))


@pytest.mark.parametrize("dtype", ["i8", "u8", "f4", "f8", "datetime64[ns]", "U20"])
@pytest.mark.parametrize("spacing", [1, 10**12])
def test_values_are_indexed_in_sorted_order(dtype, spacing):
    values = (np.random.default_rng(0).integers(0, 50, 300) * spacing).astype(dtype)
    np.testing.assert_equal(index_values(values), np.unique(values, return_inverse=True))
