import datetime as dt
import itertools
import subprocess
import sys
import time
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quantboost as qb


def march(*days):
    return [dt.date(2024, 3, day) for day in days]


@pytest.fixture
def store(tmp_path):
    return qb.FeatureStore(tmp_path / "my store #1 (50%)")


def ask(store, times, **options):
    return store.as_of({"entity": ["A"] * len(times), "time": times}, "t", **options)["x"].to_list()


def rows(time, known_at, x):
    return pl.DataFrame({"entity": "A", "time": time, "known_at": known_at, "x": x})


def test_revisions_and_pinned_versions(store):
    version = store.write("t", rows(march(1, 1), march(2, 9), [10, 14]))
    assert store.write("t", rows(march(1), march(20), [99])) == version + 1
    assert ask(store, march(1, 5, 9, 25)) == [None, 10, 14, 99]
    assert ask(store, march(25), version=version) == [14]


def test_a_restated_old_period_does_not_become_the_latest(store):
    store.write("t", rows([1, 2, 3, 4, 2], [5, 6, 7, 10, 30], [1, 2, 3, 4, 7]))
    asked = pl.DataFrame({"entity": "A", "time": [7, 20, 31]})
    assert ask(store, [20, 31]) == [4, 4]
    assert store.trailing(asked, "t", "x", 4)["x_sum"].to_list() == [None, 10, 15]


def test_a_skipped_quarter_makes_no_trailing_sum(store):
    store.write(
        "t", {"time": ["2023Q1", "2023Q2", "2023Q3", "2024Q1"], "x": [1, 2, 3, 4]}, delay="1mo"
    )
    sums = store.trailing({"time": ["2023-10-30", "2023-10-31", "2024-06-01"]}, "t", "x", 3)
    assert sums["x_sum"].to_list() == [None, 6, None]


def test_requests_keep_their_order_and_library(store):
    store.write("t", rows([3], [3], [2]))
    asked = pd.DataFrame({"entity": list("ABA"), "time": 5}, index=[7, 8, 9])
    pd.testing.assert_frame_equal(store.as_of(asked, "t"), asked.assign(x=[2, np.nan, 2]))


@pytest.mark.parametrize("order", list(itertools.permutations([9, 2, 5])))
def test_order_of_writing_does_not_matter(store, order):
    store.write("t", rows(order, order, [10 * k for k in order]))
    assert ask(store, [6]) == [50]


def test_max_age(store):
    store.write("t", rows([10, 10], [10, 12], [7, 7]))
    assert ask(store, [9, 13, 14, 14], max_age=3) == [None, 7, None, None]


def test_zoned_times(store):
    known = dt.datetime(2024, 7, 1, 16, 5, tzinfo=ZoneInfo("America/New_York"))
    store.write("t", rows([known], [known], [1]))
    asked = pd.to_datetime(["2024-07-01 20:04", "2024-07-01 20:05"], utc=True).as_unit("ns")
    assert ask(store, pl.from_pandas(asked)) == [None, 1]
    with pytest.raises(qb.InputError, match="zone"):
        ask(store, [dt.datetime(2024, 7, 1, 17)])


def test_a_bare_date_is_the_end_of_its_day(tmp_path):
    store = qb.FeatureStore(tmp_path, zone="America/New_York")
    store.write("t", rows(march(1), march(4), [1]).to_pandas())
    assert ask(store, march(4)) == [1]
    assert ask(store, [dt.datetime(2024, 3, 4, 16)]) == [None]
    assert ask(store, [dt.datetime(2024, 3, 5, hour, tzinfo=dt.UTC) for hour in (4, 5)]) == [
        None,
        1,
    ]


def test_a_macro_month_with_a_delay(store):
    with pytest.raises(qb.InputError, match="known_at"):
        store.write("t", {"time": [202301], "x": [1]})
    store.write("t", {"time": [202301], "x": [1]}, delay="1d")
    assert ask(store, [dt.date(2023, 1, 31), dt.date(2023, 2, 1)]) == [None, 1]


def test_repeats_change_nothing_and_contradictions_are_refused(store):
    frame = rows([1, 2], [1, 2], [1.0, None])
    assert store.write("t", frame) == store.write("t", pl.concat([frame, frame])) == 0
    for bad in (rows([3, 1], [3, 1], [3, 5]), rows([4, 4], [4, 4], [1, 2])):
        with pytest.raises(qb.InputError, match="two different values"):
            store.write("t", bad)
    assert store.read("t").equals(frame)
    with pytest.raises(qb.InputError, match="name"):
        store.write("../t", frame)


@pytest.mark.parametrize("seed", range(10))
def test_reads_equal_a_brute_force_loop(store, seed):
    rng = np.random.default_rng(seed)
    keys = {
        (str(rng.integers(4)), int(t), int(t + rng.integers(25))) for t in rng.integers(0, 40, 120)
    }
    stored = [
        (*key, float(k)) for k, key in enumerate(rng.permutation(np.array(sorted(keys), object)))
    ]
    for part in (stored[::3], stored[1::3], stored[2::3]):
        store.write("t", pl.DataFrame(part, ["entity", "time", "known_at", "x"], orient="row"))
    asked = pl.DataFrame({"entity": rng.integers(0, 5, 300), "time": rng.integers(-2, 80, 300)})
    max_age = [None, 6][seed % 2]
    for entity, at, *found in store.last_periods(asked, "t", "x", 3, max_age).rows():
        seen = sorted(row[1:] for row in stored if row[0] == str(entity) and row[2] <= at)
        expected = list({period: value for period, _, value in seen}.values())[::-1]
        if max_age and seen and at > min(k for p, k, _ in seen if p == seen[-1][0]) + max_age:
            expected = []
        assert found == [*expected, None, None, None][:3]


def test_labels_are_read_as_known(tmp_path):
    store = qb.LabelStore(tmp_path)
    store.write("y", rows([1, 1, 2], [4, 9, 5], [1, 2, 3]).with_columns(end=pl.col("time") + 3))
    assert [store.read("y", known_by=t)["x"].to_list() for t in (3, 4, 5, 9)] == [
        [],
        [1],
        [1, 3],
        [2, 3],
    ]
    with pytest.raises(qb.InputError, match="known_at cannot come before its end"):
        store.write("y", rows([5], [6], [1]).with_columns(end=8))


WRITER = """
import sys, polars as pl, quantboost as qb
store, name = qb.FeatureStore(sys.argv[1]), sys.argv[2]
for batch in range(int(sys.argv[3])):
    store.write("t", pl.DataFrame({"entity": name, "time": range(2000), "known_at": batch, "x": 1}))
    print(flush=True)
try:
    store.write("contested", {"time": [1], "known_at": [1], "x": [name]})
except qb.InputError:
    sys.exit(3)
"""


def writer(store, name, batches):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, store.path, name, str(batches)], stdout=subprocess.PIPE
    )


def test_four_writers_lose_nothing_and_one_wins_a_race(store):
    writers = [writer(store, name, 5) for name in "ABCD"]
    assert sorted(process.wait() for process in writers) == [0, 3, 3, 3]
    assert len(store.read("t")) == 4 * 5 * 2000
    assert len(store.read("contested")) == 1


def test_a_killed_writer_leaves_whole_versions(store):
    for number, pause in enumerate([0.0, 0.007, 0.019, 0.031, 0.053]):
        process = writer(store, str(number), 10_000)
        process.stdout.readline()
        time.sleep(pause)
        process.kill()
        process.wait()
        assert len(store.read("t")) == 2000 * (store.version("t") + 1)


def test_pandas_periods_float_identifiers_and_months_as_numbers(tmp_path):
    store, asked = qb.FeatureStore(tmp_path), {"entity": [7.0, 7.0], "time": [202101, 202106]}
    month = pd.DataFrame({"entity": [7], "time": pd.PeriodIndex(["2020-12"], freq="M"), "x": [1]})
    store.write("t", month, delay="6mo")
    assert store.as_of(asked, "t")["x"].to_list() == [None, 1]
    with pytest.raises(qb.InputError, match="duration with its unit"):
        store.write("u", month.assign(time=202012), delay=6)


@pytest.mark.parametrize("file", ["_delta_log/*0.json", "_delta_log/*1.json", "*.parquet"])
@pytest.mark.parametrize("damage", ["garbled", "halved", "emptied", "without its last line"])
def test_damage_to_a_store_is_named(tmp_path, file, damage):
    store = qb.FeatureStore(tmp_path)
    for period in (1, 2, 3):
        store.write("t", {"time": [period], "x": [0.5]}, delay=0)
    path = min((tmp_path / "t").glob(file))
    content = path.read_bytes()
    damaged = {
        "garbled": content[::-1],
        "halved": content[: len(content) // 2],
        "emptied": b"",
        "without its last line": content.rstrip().rpartition(b"\n")[0],
    }
    path.write_bytes(damaged[damage])
    for use in (
        lambda: store.read("t"),
        lambda: store.as_of({"time": [3]}, "t"),
        lambda: store.write("t", {"time": [1, 2, 3, 4], "x": [0.5] * 4}, delay=0),
    ):
        with pytest.raises(qb.StorageError, match=f"{path.name} is damaged.*backup"):
            use()
