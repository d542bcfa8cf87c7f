"""SEC company facts: quarters from figures for the year to date."""

import datetime as dt
import itertools
import json

import numpy as np
import polars as pl
import pytest

import quantboost as qb

DAY = dt.timedelta(days=1)
FILED_AFTER = 40 * DAY


@pytest.fixture
def facts(write):
    def facts(rows, concept="Cash", unit="USD", cik=42, period="quarter"):
        filed = [dict(zip(("start", "end", "filed", "val"), row, strict=True)) for row in rows]
        company = {"cik": cik, "facts": {"us-gaap": {concept: {"units": {unit: filed}}}}}
        path = write(json.dumps(company, default=str), "facts.json")
        return qb.read_company_facts(path, concept, period)

    return facts


def quarters_of(weeks, values):
    """Start, end and value of each."""
    start = dt.date(2019, 1, 6)
    for length, value in zip(itertools.cycle(weeks), values):
        yield start, start + 7 * length * DAY - DAY, value
        start += 7 * length * DAY


def year_to_date(quarters):
    for year in itertools.batched(quarters, 4, strict=False):
        for n, (_, end, _) in enumerate(year, start=1):
            yield year[0][0], end, end + FILED_AFTER, sum(value for *_, value in year[:n])


def trailing(table, tmp_path, times, n=4, how="sum"):
    store = qb.FeatureStore(tmp_path / "store")
    store.write("t", table)
    asked = pl.DataFrame({"entity": "42", "time": times})
    return store.trailing(asked, "t", table.columns[3], n, how)[:, -1].to_list()


@pytest.mark.parametrize("weeks", [(13, 13, 13, 13), (16, 12, 12, 12), (12, 12, 12, 17)])
@pytest.mark.parametrize("seed", range(4))
def test_a_trailing_sum_is_true_or_missing(facts, tmp_path, weeks, seed):
    rng = np.random.default_rng(seed)
    quarters = list(quarters_of(weeks, rng.integers(-99, 99, 24).tolist()))
    is_filed = rng.random(24) > (0.15 if seed else 0)
    table = facts(itertools.compress(year_to_date(quarters), is_filed))

    # A quarter takes its own filing and, unless it is a year's first, the one before.
    known = [n for n in range(24) if is_filed[n] and (n % 4 == 0 or is_filed[n - 1])]
    expected = [(quarters[n][1], quarters[n][1] + FILED_AFTER, quarters[n][2]) for n in known]
    assert table.select("time", "known_at", "Cash").rows() == expected
    sums = [
        sum(value for *_, value in quarters[n - 3 : n + 1])
        if set(range(n - 3, n)) <= set(known)
        else None
        for n in known
    ]
    assert trailing(table, tmp_path, table["known_at"]) == sums


def test_first_quarters_of_different_years_are_never_added(facts, tmp_path):
    rows = [(f"{year}-01-01", f"{year}-03-31", f"{year}-05-01", 5) for year in range(2019, 2024)]
    for n, how in ((4, "sum"), (2, "mean"), (1, "growth")):
        assert trailing(facts(rows), tmp_path, ["2024-01-01"], n, how) == [None]


def test_two_periods_with_one_between_are_not_added(tmp_path):
    table = pl.DataFrame({"entity": "42", "time": ["2023Q1", "2023Q2", "2023Q4"]})
    table = table.with_columns(known_at="time", x=1)
    assert trailing(table, tmp_path, ["2023-07-01", "2024-01-01"], n=2) == [2, None]


THREE_QUARTERS = [
    ("2022-01-01", "2022-03-31", "2022-05-01", 1),
    ("2022-04-01", "2022-06-30", "2022-08-01", 2),
    ("2022-07-01", "2022-09-30", "2022-11-01", 3),
]
YEAR = ("2022-01-01", "2022-12-31", "2023-02-01", 10)


def history(table, end):
    rows = table.filter(pl.col("time") == dt.date.fromisoformat(end))
    return rows.select(pl.col("known_at").cast(pl.String), "Cash").rows()


def test_the_fourth_quarter_is_the_year_less_the_other_three(facts):
    assert history(facts([*THREE_QUARTERS, YEAR]), "2022-12-31") == [("2023-02-01", 4)]


def test_a_quarter_is_known_from_the_later_of_its_filings(facts):
    late = ("2022-01-01", "2022-09-30", "2023-11-01", 6)
    assert history(facts([YEAR, late]), "2022-12-31") == [("2023-11-01", 4)]


def test_a_filed_quarter_is_not_replaced_by_a_derived_one(facts):
    own = ("2022-10-01", "2022-12-31", "2023-02-01", 5)
    again = (*YEAR[:2], "2024-02-01", 10)
    assert history(facts([*THREE_QUARTERS, YEAR, own, again]), "2022-12-31") == [("2023-02-01", 5)]


def test_a_restatement_counts_once_both_parts_are_restated(facts):
    rows = [
        ("2022-01-01", "2022-09-30", "2022-11-01", 6),
        YEAR,
        ("2022-01-01", "2022-09-30", "2023-11-01", 3),
        ("2022-01-01", "2022-12-31", "2024-02-01", 5),
    ]
    assert history(facts(rows), "2022-12-31") == [("2023-02-01", 4), ("2024-02-01", 2)]


@pytest.mark.parametrize("own", [[], [("2022-10-01", "2022-12-31", "2023-02-01", 4)]])
def test_a_year_that_is_recast_alone_leaves_its_fourth_quarter(facts, own):
    nine_months = ("2022-01-01", "2022-09-30")
    rows = [(*nine_months, "2022-11-01", 6), YEAR, *own, (*YEAR[:2], "2023-06-15", 5)]
    rows.append((*nine_months, "2023-11-01", 6))
    assert history(facts(rows), "2022-12-31") == [("2023-02-01", 4)]
    rows.append((*nine_months, "2023-12-01", 3))
    assert history(facts(rows), "2022-12-31") == [("2023-02-01", 4), ("2023-12-01", 2)]


def test_four_months_are_no_quarter(facts):
    rows = [THREE_QUARTERS[0], ("2022-01-01", "2022-04-30", "2022-06-01", 9)]
    assert facts(rows)["Cash"].to_list() == [1]


@pytest.mark.parametrize(
    ("concept", "unit"),
    [("Eps", "USD/shares"), ("Shares", "shares"), ("TaxRate", "pure"), ("AverageDebt", "USD")],
)
def test_only_amounts_that_add_up_are_differenced(facts, concept, unit):
    assert facts([*THREE_QUARTERS, YEAR], concept, unit)[concept].to_list() == [1, 2, 3]


@pytest.mark.parametrize("cik", [42, "42", "0000000042"])
def test_a_cik_has_one_spelling(facts, cik):
    assert facts([YEAR], cik=cik, period="year")["entity"].to_list() == ["42"]


def test_facts_join_a_table_that_has_no_starts(facts, tmp_path):
    store = qb.FeatureStore(tmp_path)
    store.write("t", facts(THREE_QUARTERS).drop("covers_from"))
    store.write("t", facts([*THREE_QUARTERS, YEAR]))
    assert store.read("t")["Cash"].to_list() == [1, 2, 3, 4]
