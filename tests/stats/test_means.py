import numpy as np
import pytest

from quantboost.stats.bootstrap import bootstrap_means
from quantboost.stats.means import holm, mean_test


@pytest.mark.parametrize("copies", [1, 7])
def test_known_t_statistics(copies):
    values, dates = np.repeat([1.0, 1, 1, 3, 3, 3], copies), np.repeat(np.arange(6), copies)
    assert mean_test(values, dates, lags=0).t == pytest.approx(4.899, abs=1e-3)
    assert mean_test(values, dates, lags=1).t == pytest.approx(4.0)


@pytest.mark.parametrize(("n", "horizon"), [(60, 1), (250, 5), (250, 20), (2000, 60)])
def test_overlapping_noise_is_rejected_about_one_time_in_twenty(n, horizon):
    rng = np.random.default_rng(0)
    draws = (
        np.convolve(rng.standard_normal(n + horizon - 1), np.ones(horizon), "valid")
        for _ in range(2000)
    )
    assert 0.035 < np.mean([mean_test(x, horizon=horizon).p_value < 0.05 for x in draws]) < 0.07


def test_holm():
    np.testing.assert_allclose(
        holm(np.array([0.04, 0.01, np.nan, 0.03])), [0.09, 0.04, np.nan, 0.09]
    )


def test_blocks_keep_the_variance_of_a_persistent_series():
    series = np.repeat(np.random.default_rng(0).standard_normal(1000), 5)[:, None]
    assert bootstrap_means(series, 50).std() == pytest.approx(1000**-0.5, rel=0.12)
