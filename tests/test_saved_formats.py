"""Files written in format 1, which every later release must open. Never write them anew."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import quantboost as qb
from quantboost.study.models import load_fitted

SAVED = Path(__file__).parent / "fixtures/format_1"


def test_stores():
    store, asked = (
        qb.FeatureStore(SAVED / "store"),
        {"entity": ["A"] * 3, "time": [dt.date(2024, 3, day) for day in (1, 5, 25)]},
    )
    assert store.as_of(asked, "eps")["eps"].to_list() == [None, 10, 14]
    assert store.as_of(asked, "eps", version=0)["eps"].to_list() == [None, 10, 10]
    assert qb.LabelStore(SAVED / "store").read("forward", known_by=3)["y"].to_list() == [0.5]


@pytest.mark.parametrize("name", ["smooth", "dart"])
def test_boosters(name):
    table = pl.read_parquet(SAVED / "forecasts.parquet")
    model = qb.load_model(SAVED / f"{name}.qbm")
    np.testing.assert_allclose(model.predict(table.select("x", "group")), table[name], rtol=1e-12)


def test_results():
    results = qb.Results(SAVED / "saved_results")
    assert results.ledger("ols")["value"][-1] / 1e6 - 1 == pytest.approx(
        results.trading["ols"]["net"]["total_return"]
    )
    assert len(results.predictions.drop_nulls()) == results.forecast["ols"]["rows"]
    assert load_fitted(results.folder / results.summary["models"]["ols"]["last"]).predict(
        np.zeros((2, 1))
    ).shape == (2,)
    assert "Does it predict?" in results.html()
