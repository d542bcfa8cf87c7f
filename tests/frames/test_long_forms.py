"""A long table gives the same result in every form that holds the same values."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantboost as qb

DAYS = pd.bdate_range("2023-04-03", periods=60)
ASSETS = ["7", "8", "9", "10", "11"]
TIMES = ("time", "start", "end", "known_at")


def make_market():
    """Its numbers are exact in float32 and as decimals."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"entity": np.repeat(ASSETS, len(DAYS)), "time": np.tile(DAYS, 5)})
    for name, low, high in (("ret", -20, 20), ("close", 900, 999), ("weight", 0, 200)):
        rows[name] = rng.integers(low, high, len(rows)) / 1024
    rows["label"] = rng.integers(-99, 99, len(rows)) / 1024
    rows.loc[[0, 130, len(rows) - 1], "label"] = np.nan
    rows.loc[rows["time"] == DAYS[0], "ret"] = np.nan
    return rows


MARKET = make_market()
SPELLS = pd.DataFrame(
    {"entity": ASSETS, "start": DAYS[[0, 0, 0, 5, 9]], "end": [DAYS[30], *[pd.NaT] * 4]}
)
ACTIONS = pd.DataFrame({"entity": ["7", "10"], "time": DAYS[[10, 20]], "split": [1.2, np.nan]})
FORECASTS = MARKET[["entity", "time", "label"]].assign(prediction=MARKET["close"])


def part(*names):
    return MARKET[["entity", "time", *names]]


def each(is_chosen, change):
    return lambda frame: frame.assign(
        **{name: change(column) for name, column in frame.items() if is_chosen(column)}
    )


def numbers(change):
    return each(lambda column: column.dtype.kind == "f", change)


def times(change):
    return each(lambda column: column.name in TIMES, change)


def entities(change):
    return each(lambda column: column.name == "entity", change)


def objects(change, missing):
    return lambda column: pd.Series(
        [missing if pd.isna(value) else change(value) for value in column], dtype=object
    )


def in_polars(*changes):
    return lambda frame: pl.from_pandas(frame).with_columns(*changes)


def keys(frame):
    return [key for key in ("time", "entity") if key in frame]


def iso(column):
    return column.dt.strftime("%Y-%m-%d")


INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
FORMS = {
    "shuffled": lambda frame: frame.sample(frac=1, random_state=0),
    "indexed": lambda frame: frame[::-1].set_index(keys(frame)),
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda frame: frame.astype(object),
    "sparse": numbers(lambda column: column.astype(pd.SparseDtype(float, 0.0))),
    "big-endian": numbers(lambda column: column.to_numpy().astype(">f8")),
    "NA": numbers(objects(float, pd.NA)),
    "decimals and floats": numbers(objects(lambda x: Decimal(x) if x < 0.1 else x, None)),
    "seconds": times(lambda column: column.dt.as_unit("s")),
    "nanoseconds": times(lambda column: column.dt.as_unit("ns")),
    "dates": times(lambda column: column.dt.date),
    "dates and timestamps": times(objects(lambda day: day if day.day % 2 else day.date(), None)),
    "ISO text": times(iso),
    "spelled dates": times(lambda column: column.dt.strftime("%d %b %Y")),
    "periods": times(lambda column: column.dt.to_period("D")),
    "categories of periods": times(lambda column: column.dt.to_period("D").astype("category")),
    "categories of text": times(lambda column: iso(column).astype("category")),
    "odd offset": times(lambda column: column.dt.tz_localize(INDIA)),
    "float entities": entities(lambda column: column.astype(float).astype("category")),
    "mixed entities": entities(objects(lambda name: int(name) if name < "8" else name, None)),
    "arrays": lambda frame: {
        name: column.to_numpy("datetime64[s]" if name in TIMES else None)
        for name, column in frame.items()
    },
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "NaN": in_polars(pl.selectors.float().fill_null(np.nan)),
    "polars decimals": in_polars(pl.selectors.float().cast(pl.Decimal(20, 12))),
    "enum": in_polars(pl.col("entity").cast(pl.Enum(ASSETS))),
}


def values_of(table, *names):
    """Some columns of a result as a list, in the order of its keys."""
    if isinstance(table, pl.DataFrame):
        table = table.to_pandas()
    table = table.assign(time=pd.to_datetime(table["time"]))
    if "entity" in table:
        table = table.assign(entity=table["entity"].astype(int))
    return table.sort_values(keys(table))[list(names)].to_numpy(float).ravel().tolist()


def backtest(weights, returns, universe):
    net = qb.backtest(weights, returns, costs=qb.Costs(5), universe=universe).summary()["net"]
    return [net["total_return"], net["sharpe"], net["alpha"]]


def portfolio(scores, returns):
    settings = {"target_volatility": 0.1, "volatility_window": 10}
    return values_of(qb.portfolio_weights(scores, "rank", returns=returns, **settings), "weight")


def evaluation(frame):
    (figures,) = qb.evaluate_forecasts(frame, 2).values()
    return [figures["rank_ic"], figures["mse_se"], figures["ic_decay"][1]["rank_ic"]]


def features(data, actions, universe):
    declared = {"move": {"kind": "return", "window": 3}}
    built = qb.build_features(data, declared, actions=actions, universe=universe, price="close")
    return values_of(built, "move")


def labels(data):
    return values_of(qb.build_labels(data, {"horizon": 2}, price="close"), "label")


CALLS = {
    "backtest": (backtest, part("weight"), part("ret"), SPELLS),
    "portfolio": (portfolio, part("label"), part("ret")),
    "evaluation": (evaluation, FORECASTS),
    "rank_ic": (lambda frame: values_of(qb.rank_ic(frame), "rank_ic"), FORECASTS),
    "screen": (lambda frame: [*qb.screen_timing(frame, "label").profile["correlation"]], FORECASTS),
    "features": (features, part("close"), ACTIONS, SPELLS),
    "labels": (labels, part("close")),
}


@pytest.fixture(scope="module", params=CALLS)
def call(request):
    function, *tables = CALLS[request.param]
    expected = function(*tables)
    assert np.isfinite(expected).any()
    # The screen sums in float32, in the order of the entities.
    return function, tables, pytest.approx(expected, abs=1e-7, nan_ok=True)


@pytest.mark.parametrize("form", FORMS)
def test_any_one_table_may_take_any_form(call, form):
    function, tables, expected = call
    for position, table in enumerate(tables):
        assert function(*tables[:position], FORMS[form](table), *tables[position + 1 :]) == expected


@pytest.mark.parametrize("name", ["backtest", "features"])
@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_a_zoned_midnight_is_its_own_date(name, zone):
    function, *tables = CALLS[name]
    expected = pytest.approx(function(*tables), nan_ok=True)
    zoned = times(lambda column: column.dt.tz_localize(zone))
    for position, table in enumerate(tables):
        assert function(*tables[:position], zoned(table), *tables[position + 1 :]) == expected
    assert function(*map(zoned, tables)) == expected


def test_spells_may_end_on_numbers_that_missing_values_made_floats():
    coded = times(lambda column: column.dt.strftime("%Y%m%d").astype(float))(SPELLS)
    tables = part("weight"), part("ret")
    assert backtest(*tables, coded) == backtest(*tables, SPELLS) != backtest(*tables, None)


def test_a_named_row_number_is_no_column_of_values():
    numbered = part("weight").rename_axis("row")
    assert backtest(numbered, part("ret"), None) == backtest(part("weight"), part("ret"), None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[:0], "no rows|such rows|empty"),
        (lambda frame: pd.concat([frame, frame[["time"]]], axis=1), "same name, 'time'"),
        (numbers(lambda column: "none"), "numbers"),
        (numbers(lambda column: DAYS[0]), "numbers"),
        (numbers(lambda column: [1.5, *["none"] * (len(column) - 1)]), "mixes types"),
        (times(lambda column: column - DAYS[0]), "must hold dates or numbers"),
        (times(lambda column: column.shift()), "'time' is missing"),
        (times(lambda column: [DAYS[0].date(), *column[1:] + pd.Timedelta("9h")]), "bare dates"),
        (times(lambda column: [DAYS[0].tz_localize("UTC"), *column[1:]]), "without a zone"),
    ],
)
def test_what_has_no_right_value_is_refused(call, change, message):
    function, (first, *others), _ = call
    with pytest.raises(qb.InputError, match=message):
        function(change(first), *others)


def test_the_ic_of_several_models_is_not_pooled():
    both = pd.concat([FORECASTS.assign(model="a"), FORECASTS.assign(model="b")])
    with pytest.raises(qb.InputError, match="several models"):
        qb.rank_ic(both)


@pytest.mark.parametrize("form", ["sparse", "indexed", "categories of text", "mixed entities"])
def test_stores_take_the_same_forms(tmp_path, form):
    store = qb.FeatureStore(tmp_path)
    store.write("prices", FORMS[form](part("close")), delay="1d")
    found = store.as_of(FORMS[form](part()), "prices")
    in_order = values_of(part().assign(close=MARKET.groupby("entity")["close"].shift()), "close")
    assert values_of(found.reset_index(), "close") == pytest.approx(in_order, nan_ok=True)


def test_requests_come_back_as_they_were(tmp_path):
    store = qb.FeatureStore(tmp_path)
    store.write("prices", part("close"), delay=0)
    requests = part().assign(time=MARKET["time"].dt.to_period("D"), band=pd.cut(MARKET["ret"], 3))
    requests[0] = 1.0
    expected = requests.assign(close=MARKET["close"])[::-1]
    pd.testing.assert_frame_equal(store.as_of(requests[::-1], "prices"), expected)
    assert "close" not in requests


@pytest.mark.parametrize("moment", [DAYS[3], np.datetime64(DAYS[3], "s"), DAYS[3].to_period("D")])
def test_labels_are_read_as_known_by_any_kind_of_moment(tmp_path, moment):
    store = qb.LabelStore(tmp_path)
    store.write("moves", pd.DataFrame({"time": DAYS[:9], "end": DAYS[1:10], "y": range(9)}), 0)
    assert store.read("moves", moment)["y"].to_list() == [0, 1, 2]
    with pytest.raises(qb.InputError, match="known_by is missing"):
        store.read("moves", pd.NaT)


@pytest.mark.parametrize("form", ["sparse", "spelled dates", "periods", "nullable"])
def test_the_replay_finds_the_leak_and_no_other(form):
    def compute(data):
        close = data["close"].to_numpy(float)
        return data[["entity", "time"]].assign(
            edge=[band.right for band in data["band"]],
            doubled=2 * data[0],
            centred=close - close.mean(),
        )

    data = FORMS[form](part("close")).assign(band=pd.cut(MARKET["close"], 3))
    data[0] = MARKET["weight"]
    result = qb.audit_features(compute, data, n_cuts=2)
    assert (result.flagged, result.unchecked) == (["centred"], [])


def test_columns_may_be_labelled_by_numbers():
    numbered = FORECASTS.rename(columns={"prediction": 0, "label": 1})
    assert qb.rank_ic(numbered, 0, 1).equals(qb.rank_ic(FORECASTS))
    profile = qb.screen_timing(numbered, 1, columns=pd.Index([0])).profile
    assert profile["correlation"].equals(
        qb.screen_timing(FORECASTS, "label").profile["correlation"]
    )


def test_a_universe_of_other_assets_is_refused():
    with pytest.raises(qb.InputError, match="No membership spell"):
        backtest(part("weight"), part("ret"), SPELLS.assign(entity=list("abcde")))
