"""Leaks that must be caught, and honest look-alikes that must not."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.signal import filtfilt, lfilter
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler

import quantboost as qb

DATA = qb.synthetic_market(10, 200, seed=3).drop("delisting_return").with_row_index()
DATA = DATA.with_columns(
    rare=pl.when(pl.col("index") != 77).then("value"),
    sector=pl.col("entity").str.tail(1).cast(int) % 3,
).drop("index")
DATA = DATA.filter((pl.col("entity") != "S004") | (pl.col("time") < pl.date(2015, 8, 1)))
x, rare, time = pl.col("value"), pl.col("rare"), pl.col("time")
month, past = time.dt.truncate("1mo"), pl.col("close").pct_change().over("entity")
target = pl.col("close").pct_change().shift(-1).over("entity")


def along(function):
    return x.map_batches(lambda s: pl.Series(function(s.to_numpy())), pl.Float64).over("entity")


def by_pandas(function):
    return lambda frame: frame[["entity", "time"]].assign(f=function(frame))


LEAKS = {
    "negative shift": x.shift(-1).over("entity"),
    "forward return": target,
    "centred window": x.rolling_mean(5, center=True).over("entity"),
    "full-sample z-score": (x - x.mean()) / x.std(),
    "full-sample quantile": x > x.quantile(0.7),
    "full-sample rank": x.rank().over("entity"),
    "full-sample clipping": x.clip(x.quantile(0.05), x.quantile(0.95)),
    "all-time high": pl.col("close") / pl.col("close").max().over("entity"),
    "backward fill": rare.backward_fill().over("entity"),
    "interpolation": rare.interpolate().over("entity"),
    "fill with the mean": rare.fill_null(rare.mean()),
    "two-sided filter": along(lambda v: filtfilt([0.3], [1, -0.7], v, padlen=0)),
    "fitted trend": along(
        lambda v: v - np.polyval(np.polyfit(range(len(v)), v, min(len(v) - 1, 1)), range(len(v)))
    ),
    "a month's mean on its days": x.mean().over("entity", month),
    "a month's last close": pl.col("close").last().over("entity", month),
    "a shift across entities": x.shift(1),
    "dates until delisting": (time.max().over("entity") - time).dt.total_days(),
    "reversed running sum": x.cum_sum(reverse=True).over("entity"),
    "target encoding": lambda d: d.with_columns(y=target).select(
        "entity", "time", f=pl.col("y").mean().over("sector")
    ),
    "a filter on survival": lambda d: d.filter(time.max().over("entity") == time.max()).select(
        "entity", "time", f=x
    ),
    "a filter on the label": lambda d: d.filter(target.abs() < 0.03).select("entity", "time", f=x),
    "pandas: a scaler fitted first": by_pandas(
        lambda d: StandardScaler().fit_transform(d[["value"]])[:, 0]
    ),
    "pandas: bins of the whole sample": by_pandas(lambda d: pd.qcut(d["value"], 3, labels=False)),
}
HONEST = {
    "lag": x.shift(1).over("entity"),
    "past return": past,
    "trailing mean": x.rolling_mean(5).over("entity"),
    "trailing deviation": x.rolling_std(20).over("entity"),
    "trailing quantile": x > x.rolling_quantile(0.7, window_size=20).over("entity"),
    "same-date rank": x.rank().over("time"),
    "same-date z-score": ((x - x.mean()) / x.std()).over("time"),
    "same-date clipping": x.clip(x.quantile(0.1), x.quantile(0.9)).over("time"),
    "sector mean": x.mean().over("time", "sector"),
    "high so far": pl.col("close") / pl.col("close").cum_max().over("entity"),
    "forward fill": rare.forward_fill().over("entity"),
    "fill with the date's mean": rare.fill_null(rare.mean().over("time")),
    "one-sided filter": along(lambda v: lfilter([0.3], [1, -0.7], v)),
    "exponential mean": x.ewm_mean(span=10).over("entity"),
    "month to date": x.cum_sum().over("entity", month),
    "running sum": x.cum_sum().over("entity"),
    "age": (time - time.min().over("entity")).dt.total_days(),
    "days to the month's end": (time.dt.month_end() - time).dt.total_days(),
    "rounding": (x + x.mean()) - x.mean(),
    "a filter on the past": lambda d: d.filter(past > 0).select("entity", "time", f=x),
    "pandas: expanding z-score": by_pandas(
        lambda d: d.groupby("entity")["value"].transform(
            lambda v: (v - v.expanding().mean()) / v.expanding().std()
        )
    ),
    "pandas: same-date percentile": by_pandas(lambda d: d.groupby("time")["value"].rank(pct=True)),
}


def audit(feature, name="", data=DATA, **options):
    function = (
        feature
        if callable(feature) and not isinstance(feature, pl.Expr)
        else lambda d: d.select("entity", "time", f=feature)
    )
    return qb.audit_features(
        function, data.to_pandas() if name.startswith("pandas") else data, **options
    )


@pytest.mark.parametrize("name", LEAKS)
def test_leak_is_caught(name):
    result = audit(LEAKS[name], name)
    assert (result.verdict, result.flagged) == (
        "fail",
        ["(rows)" if "a filter on" in name else "f"],
    )


@pytest.mark.parametrize("name", HONEST)
def test_look_alike_passes(name):
    assert audit(HONEST[name], name).verdict == "pass"


def test_a_restated_value_is_caught_and_its_first_print_passes():
    prints = pl.concat(
        [
            DATA.with_columns(known_at=time),
            DATA.with_columns(x + 1, known_at=time.dt.offset_by("30d")),
        ]
    )
    assert audit(lambda d: d.group_by("entity", "time").agg(f=x.last()), data=prints).flagged == [
        "f"
    ]
    assert (
        audit(lambda d: d.group_by("entity", "time").agg(f=x.first()), data=prints).verdict
        == "pass"
    )


def test_evidence_names_the_place_and_the_reach():
    four = pl.DataFrame({"entity": "A", "time": [1, 2, 3, 4], "value": [1, 2, 3, 4]})
    [found] = audit(x.shift(-1), data=four).evidence
    assert (found["column"], found["entity"], found["time"], found["reads_ahead"]) == (
        "f",
        "A",
        1,
        1,
    )
    assert audit(x.shift(-3).over("entity")).evidence[0]["reads_ahead"] == 3
    assert audit(x.shift(-1), data=four[:1]).verdict == "inconclusive"
    assert audit(x.shift(10), data=four).verdict == "inconclusive"


def test_a_declared_label_passes_but_not_as_a_feature():
    assert (
        audit(lambda d: d.select("entity", "time", f=x, y=target), labels=["y"]).verdict == "pass"
    )
    assert audit(
        lambda d: d.select("entity", "time", f=target, y=target), labels=["y"]
    ).flagged == ["f"]
    assert audit(pl.col("y") * 2, data=DATA.with_columns(y=target), labels=["y"]).flagged == ["f"]


@pytest.mark.parametrize("seed", [None, 0])
def test_randomness_is_not_called_look_ahead(seed):
    result = audit(
        lambda d: d.select("entity", "time", f=np.random.default_rng(seed).random(len(d)))
    )
    assert (result.verdict, result.flagged) == ("inconclusive", [])


def test_rounding_and_the_start_of_history_are_noted():
    assert "where history starts" in audit(HONEST["running sum"]).notes[0]
    assert "rounding" in audit(HONEST["rounding"]).notes[0]
    assert audit(HONEST["lag"]).notes == []


def test_any_splitter_is_checked_against_the_spans():
    times = np.repeat(np.arange(50), 4)
    for leaky in (KFold(3), TimeSeriesSplit(3, gap=3), GroupKFold(3), qb.PurgedKFold(3, horizon=2)):
        assert qb.audit_splits(leaky, times, horizon=3).verdict == "fail"
    assert qb.audit_splits(qb.PurgedKFold(3, horizon=3), times, horizon=3).verdict == "pass"
    assert qb.audit_splits([], times).verdict == "inconclusive"


MARKET = qb.synthetic_market(30, 600, 0.3, seed=1).with_columns(r=past)
r = pl.col("r")


@pytest.mark.parametrize("horizon", [1, 10])
@pytest.mark.parametrize(
    ("leak", "delay"),
    [
        (r.shift(-1), 1),
        (r.rolling_sum(12).shift(-1), 1),
        (r.rolling_sum(12).shift(-2), 2),
        (pl.col("y"), None),
    ],
)
def test_the_screen_flags_leaks_and_suggests_their_delay(leak, delay, horizon):
    frame = MARKET.with_columns(y=r.rolling_sum(horizon).shift(-horizon).over("entity"))
    honest = {
        "past": r.rolling_sum(12).over("entity"),
        "risk": r.rolling_std(5).over("entity"),
        "own": r,
    }
    frame = frame.select(
        "entity", "time", "y", "value", "quality", leak=leak.over("entity"), **honest
    )
    result = qb.screen_timing(frame, horizon=horizon)
    assert result.flagged == ["leak"]
    assert result.evidence[0]["suggested_delay"] == (delay or horizon)
    assert "statistical" in str(result)


def test_the_screen_sees_a_volatility_that_includes_its_month_but_not_honest_persistence():
    rng = np.random.default_rng(0)
    level = lfilter([0.25], [1, -0.97], rng.standard_normal((20, 800)))
    entity, date = np.indices(level.shape).reshape(2, -1)
    frame = pl.DataFrame(
        {
            "entity": entity,
            "time": date,
            "r": (np.exp(level) * rng.standard_normal(level.shape)).ravel(),
            "v": np.exp(level + 0.3 * rng.standard_normal(level.shape)).ravel(),
        }
    )
    risk = (r**2).rolling_mean(3).sqrt()
    assert qb.screen_timing(
        frame.select(
            "entity", "time", y=r, now=risk.over("entity"), before=risk.shift().over("entity")
        )
    ).flagged == ["now"]
    means = {f"m{k}": pl.col("v").rolling_mean(k).over("entity") for k in (1, 5, 22, 66)}
    for horizon in (1, 5, 20):
        future = pl.col("v").rolling_mean(horizon).shift(-horizon).over("entity")
        assert qb.screen_timing(frame.select("entity", "time", y=future, **means)).verdict == "pass"
    assert qb.screen_timing(frame[:20], "r").verdict == "inconclusive"


def test_rare_and_well_hidden_leaks():
    month = pl.col("time").dt.month()
    ahead = r.shift(-1).over("entity")
    at_month_end = pl.when(month != month.shift(-1).over("entity")).then(ahead).otherwise(0)
    assert audit(at_month_end, data=MARKET).flagged == ["f"]
    among_outliers = pl.when(pl.int_range(pl.len()) == 3).then(1e15).otherwise(ahead)
    assert audit(among_outliers, data=MARKET).flagged == ["f"]
    assert audit(pl.concat_list(ahead), data=MARKET).flagged == ["f"]


def test_labels_are_named_and_may_be_long():
    data = MARKET.with_columns(y=r.rolling_sum(5).shift(-5).over("entity"))
    y = pl.col("y")
    assert audit(y, data=data, labels="y").flagged == ["f"]
    assert audit(y.is_null(), data=data, labels="y").flagged == ["f"]
    assert audit(y.shift(4).over("entity"), data=data, labels={"y": 5}).flagged == ["f"]
    assert audit(y.shift(5).over("entity"), data=data, labels={"y": 5}).verdict == "pass"
    with pytest.raises(qb.InputError, match="no column 'yy'"):
        audit(y, data=data, labels=["yy"])


def test_late_data_and_number_keys_raise_no_alarm():
    late = MARKET.with_columns(known_at=pl.col("time").dt.offset_by("1d"))
    assert audit(r.shift(3).over("entity"), data=late).verdict == "pass"
    assert audit(r, data=late).flagged == ["f"]

    def last_months_mean(data):
        means = data.group_by("entity", "month").agg(f=r.mean()).with_columns(pl.col("month") + 1)
        return data.join(means, ["entity", "month"], "left").select("entity", "time", "f")

    months = MARKET.with_columns(month=pl.col("time").dt.truncate("1mo").rank("dense"))
    assert audit(last_months_mean, data=months).verdict == "pass"
    assert audit(lambda d: d.to_dummies("month"), data=months).verdict == "pass"
