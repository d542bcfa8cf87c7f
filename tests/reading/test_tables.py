import datetime as dt
import gzip
import json

import openpyxl
import polars as pl
import pytest

import quantboost as qb
from quantboost.panel.checks import check_table
from quantboost.panel.columns import MarketColumns

CLEAN = "date,ticker,price\n2023-05-04,A,1234.5\n2023-05-25,A,0.25\n"
EXPECTED = [("A", dt.date(2023, 5, 4), 1234.5), ("A", dt.date(2023, 5, 25), 0.25)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\ndate;ticker;price;\n04.05.2023;A;1.234,5;\n25.05.2023;A;0,25;\n",
        "Prices, by me\nExported,2024-01-31\n\n" + CLEAN + "\n,,\nCopyright 2024 Someone\n",
        'date,ticker,price\n05/25/2023,A,25%\n\n5/4/2023,A,"123,450.0%"\n',
        "date,ticker,price\n4 May 2023,A,$1.2345K\n25 May 2023,A,$0.25\n",
        'date,ticker,price\n"May 4, 2023",A,"1,234.50"\n"May 25, 2023",A,2.5e-1\n',
        "date,ticker,price\n20230504,A,1 234.5\ndate,ticker,price\n20230525,A,.25\n",
        CLEAN.replace("-04,", "-04 00:00:00-05:00,").replace("-25,", "-25 00:00:00-04:00,"),
    ],
)
def test_spellings_give_the_same_rows(read, text):
    assert read(text, time="date", entity="ticker").rows() == EXPECTED


def test_other_containers(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), "a.CSV.GZ", entity="ticker").rows() == EXPECTED
    assert read(CLEAN.encode("utf-16"), entity="ticker", encoding="utf-16").rows() == EXPECTED
    pl.read_csv(CLEAN.encode()).write_parquet(tmp_path / "a.parquet")
    assert qb.read_table(tmp_path / "a.parquet", entity="ticker").rows() == EXPECTED
    book = openpyxl.Workbook()
    for row in [["Title"], ["Date", "Id", "x"], [dt.date(2023, 5, 4), "007", 1.234567891e-7]]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert qb.read_table(tmp_path / "a.xlsx", entity="id").rows() == [
        ("007", dt.date(2023, 5, 4), 1.234567891e-7)
    ]


def test_other_layouts(read, tmp_path):
    assert read(",A,B\n2023-05-04,1234.5,\n2023-05-25,0.25,\n", wide="price").rows() == EXPECTED
    two_rows = "Price,Close\nTicker,A\nDate,\n2023-05-04,1234.5\n2023-05-25,0.25\n"
    assert read(two_rows).rows() == EXPECTED
    (tmp_path / "folder").mkdir()
    read("Date,Close\n2023-05-04,1234.5\n2023-05-25,0.25\n", "folder/A.csv")
    read("DATE;CLOSE\n2023-05-04;2,5\n", "folder/B.csv")
    assert qb.read_table(tmp_path / "folder").rows() == [*EXPECTED, ("B", dt.date(2023, 5, 4), 2.5)]


def test_a_second_table_is_announced(read):
    text = (
        "Made up\n\n,x\n202301,1\n202302,2\n\n Annual figures\n,x\n2023,3\n\nCopyright 2024 "
        "Someone\n"
    )
    with pytest.warns(UserWarning, match="2 tables"):
        assert read(text)["x"].to_list() == [1, 2]
    assert read(text, table=2).rows() == [(dt.date(2023, 12, 31), 3)]


@pytest.mark.parametrize(
    "period", ["202303", "2023-03", "2023M3", "2023:Q1", "Q1 2023", "Mar 2023"]
)
def test_a_period_stands_for_its_last_day(read, period):
    assert read(f"date,x\n{period},1\n")["time"].to_list() == [dt.date(2023, 3, 31)]


def test_offsets_become_utc(read):
    times = read("time,x\n2023-07-01T16:05:00-04:00,1\n2023-07-01 21:00Z,2\n")["time"]
    assert times.to_list() == [
        dt.datetime(2023, 7, 1, *at, tzinfo=dt.UTC) for at in ((20, 5), (21,))
    ]


def test_identifiers_stay_text(read):
    names = ["NA", "NULL", "000042", "42", "1E3"]
    frame = read(
        "date,code,x\n" + "".join(f"2023-01-02,{name},NA\n" for name in names), entity="code"
    )
    assert sorted(frame["entity"]) == sorted(names)
    assert frame["x"].null_count() == 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,x\n04/05/2023,1\n", "'date'.*'04/05/2023'.*date_format"),
        ("date,x\n45000,1\n", "45000.*date_format"),
        ('date,x\n2023-01-02,"1,234"\n', "'x'.*'1,234'.*decimal"),
        ("date;x\n2023-01-02;1.234\n", "'x'.*'1.234'.*decimal"),
        (CLEAN + "2023-05-26,A,about 3\n", "'price'.*'about 3'.*missing"),
        (CLEAN + "2023-05-26,A,3%\n", "no % sign"),
        (CLEAN + "Total,A,5\n", "'Total'"),
        (CLEAN + "2023-02-30,A,5\n", "'2023-02-30'"),
        (CLEAN + ",A,5\n", "'date' is missing"),
        (
            "date,x\n" + "2023-01-02,1\n" * 30_000 + "2023-01-03,1,5\n",
            "column 3, which has no name",
        ),
        ("2023-01-02,1\n2023-01-03,2\n", "no header"),
        ("date,x\n", "no data rows"),
        ("", "empty"),
        (b"date,caf\xe9\n2023-01-02,1\n", "encoding"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_doubt_is_an_error_that_names_its_cause(read, text, message):
    with pytest.raises(qb.InputError, match=message):
        read(text)


def test_settings_settle_doubt(read):
    frame = read(
        "date;x\n04/05/2023;1.234\n05/05/2023;-99\n",
        date_format="%d/%m/%Y",
        decimal=",",
        missing=["-99"],
    )
    assert frame.rows() == [(dt.date(2023, 5, 4), 1234), (dt.date(2023, 5, 5), None)]
    assert read("date,x\n45000,1\n", date_format="excel")["time"][0] == dt.date(2023, 3, 15)


def test_vintages_keep_growth_within_one_release(tmp_path):
    (tmp_path / "v.csv").write_text(
        "DATE,X99Q4,X00Q1\n1999:Q1,90,#N/A\n1999:Q2,100,200\n1999:Q3,110,210\n1999:Q4,#N/A,252\n"
    )
    with pytest.raises(qb.InputError, match="release"):
        qb.read_vintages(tmp_path / "v.csv")
    store = qb.FeatureStore(tmp_path)
    store.write("gdp", qb.read_vintages(tmp_path / "v.csv", "1mo14d"))
    asked = pl.DataFrame({"time": ["1999-11-14", "1999-11-15", "2000-02-15"]})
    assert store.trailing(asked, "gdp", "value", 1, "growth")[
        "value_growth"
    ].to_list() == pytest.approx([None, 0.1, 0.2])
    assert store.trailing(asked, "gdp", "value", 3, "growth")["value_growth"][2] is None


def test_company_facts(tmp_path):
    facts = [
        {"start": start, "end": "2023-06-30", "val": value, "filed": filed}
        for start, value, filed in [
            ("2023-04-01", 5, "2023-08-01"),
            ("2023-01-01", 9, "2023-08-01"),
            ("2023-04-01", 6, "2024-08-01"),
        ]
    ]
    path = tmp_path / "facts.json"
    path.write_text(
        json.dumps({"cik": 1, "facts": {"us-gaap": {"Sales": {"units": {"USD": facts}}}}})
    )
    assert len(qb.read_table(path)) == 3
    assert qb.read_company_facts(path, "Sales", "quarter")["Sales"].to_list() == [5, 6]
    with pytest.raises(qb.InputError, match="period"):
        qb.read_company_facts(path, "Sales")


def test_checks_find_planted_faults():
    market = (
        qb.synthetic_market(3, 200, seed=1)
        .filter(pl.col("entity") == "S000")
        .select("time", "close")
    )
    assert check_table(market, MarketColumns(price="close")) == []
    close = market["close"].to_numpy().copy()
    close[50:] /= 2
    close[80:86], close[120] = close[80], 0
    close[30] *= 1.3
    market = (
        market.with_columns(close=close)
        .with_row_index()
        .filter(~pl.col("index").is_between(150, 160))
    )
    panel = pl.concat(market.with_columns(entity=pl.lit(name)) for name in "AB")
    panel = panel.filter((pl.col("entity") == "A") | (pl.col("index") != 10))
    found = {
        finding.check: finding.rows
        for finding in check_table(pl.concat([panel, panel[:1]]), MarketColumns(price="close"))
    }
    assert set(found) == {
        "duplicates",
        "non-positive prices",
        "calendar gaps",
        "closed dates",
        "missing dates",
        "stale prices",
        "jumps",
        "spikes",
        "survivors only",
    }
    assert found["spikes"]["time"].to_list() == [market["time"][30]] * 2
    assert found["jumps"]["time"].to_list() == [market["time"][50]] * 2


def test_excels_encoding_and_its_october(read):
    table = read("date;name;x\n2019.09;é;1,5 €\n2019.1;é;2 €\n".encode("cp1252"), encoding="cp1252")
    assert table.rows() == [(dt.date(2019, 9, 30), "é", 1.5), (dt.date(2019, 10, 31), "é", 2)]
    with pytest.raises(qb.InputError, match="a month, a quarter"):
        read("date,x\n2019.1,1\n2019.2,2\n")


@pytest.mark.parametrize("code", ["-66", "-66.00", "(66.0)"])
def test_a_missing_code_matches_by_its_value(read, code):
    table = read(f"date,x\n2020-01-31,{code}\n2020-02-29,0.25\n2020-03-31,\n", missing=["-66"])
    assert table["x"].to_list() == [None, 0.25, None]
