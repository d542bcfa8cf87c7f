import pytest

import quantboost as qb
from quantboost.files import BLANK_SEAL, sealed


@pytest.fixture(scope="session")
def market():
    return qb.synthetic_market(30, 700, strength=0.12, seed=1)


@pytest.fixture(scope="session")
def study(market):
    """Makes a small study in memory, with any section replaced."""

    def make(frame=market, **sections):
        return {
            "data": {
                "frame": frame,
                "price": "close",
                "volume": "volume",
                "delisting_return": "delisting_return",
            },
            "features": {
                "reversal": {"kind": "return", "window": 5, "rank": True},
                "value": {"kind": "column", "column": "value", "delay": 1},
                "quality": {"kind": "column", "column": "quality", "delay": 0},
            },
            "label": {"horizon": 3},
            "walk_forward": {"first_test": "2016-03-01", "refit_every": 130},
            "models": {
                "smooth": {"kind": "smooth"},
                "dart": {"kind": "dart", "grid": {"max_depth": [1, 3]}},
                "ols": {"kind": "linear"},
                "mean": {"kind": "mean"},
            },
            "strategy": {"kind": "long_short", "rebalance_every": 3, "target_volatility": 0.1},
            "costs": {"half_spread_bps": 2, "impact": 0.1, "borrow_rate": 0.01},
        } | sections

    return make


@pytest.fixture(scope="session")
def results(study, tmp_path_factory):
    return qb.run_study(study(), tmp_path_factory.mktemp("results"))


@pytest.fixture
def without_reports(monkeypatch):
    """Drawing the report is most of the time that a small study takes."""
    page = sealed(BLANK_SEAL.encode())
    monkeypatch.setattr("quantboost.study.runner.draw_report", lambda run: page)
