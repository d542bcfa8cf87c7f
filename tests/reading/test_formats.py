"""Formats other than plain text, and folders."""

import datetime as dt
import gzip
import warnings
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import quantboost as qb

MAY_4 = dt.date(2023, 5, 4)
MAY_5 = dt.date(2023, 5, 5)
FRAME = pd.DataFrame(
    {
        "ticker": ["007", "007", "B C"],
        "date": pd.to_datetime([MAY_4, MAY_5, MAY_4]),
        "ret": pd.Series([0.5, -99.99, 0.25], dtype="float32"),
    }
)
EXPECTED = [("007", MAY_4, 0.5), ("007", MAY_5, None), ("B C", MAY_4, 0.25)]
PRICES = "date,close\n2023-05-04,1.5\n"


def as_csv(path):
    FRAME.to_csv(path, index=False)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.feather", FRAME.to_feather),
        ("a.parquet", FRAME.astype({"ticker": "category"}).to_parquet),
        ("a.pq", FRAME.set_index(["date", "ticker"]).to_parquet),
        ("b.pq", FRAME.set_axis([7, 3, 5]).to_parquet),
        ("a.DTA", lambda path: FRAME.to_stata(path, write_index=False)),
        (
            "a.xpt",
            lambda path: pyreadstat.write_xport(
                FRAME.assign(date=FRAME["date"].dt.date), str(path)
            ),
        ),
        *((f"a.{suffix}", as_csv) for suffix in ("zip", "csv.zip", "csv.bz2", "csv.xz")),
        ("hive", lambda path: FRAME.to_parquet(path, partition_cols=["ticker"])),
        ("two", lambda path: pl.from_pandas(FRAME).write_parquet(path, partition_by="date")),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, save):
    (tmp_path / "year=1999").mkdir()
    path = tmp_path / "year=1999" / name
    save(path)
    assert qb.read_table(path, entity="ticker", missing=[-99.99]).rows() == EXPECTED


def test_sas():
    path = Path(__file__).parents[1] / "fixtures/vendors/returns.sas7bdat"  # written by ReadStat
    assert qb.read_table(path, entity="permno", date_format="sas", missing=[-66]).rows() == [
        ("10001", dt.date(2023, 1, 4), "A", 0.01),
        ("10001", dt.date(2023, 1, 5), "A", None),
        ("10002", dt.date(2023, 1, 4), None, None),
    ]


@pytest.mark.parametrize(
    ("unit", "end"),
    [("td", (1, 1)), ("tm", (1, 31)), ("tq", (3, 31)), ("th", (6, 30)), ("ty", (12, 31))],
)
def test_statas_periods_stand_for_their_last_days(tmp_path, unit, end):
    frame = pd.DataFrame({"date": pd.to_datetime(["2022-01-01", "2023-01-01"]), "x": 1})
    frame.to_stata(tmp_path / "a.dta", convert_dates={"date": unit}, write_index=False)
    assert qb.read_table(tmp_path / "a.dta")["time"][1] == dt.date(2023, *end)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *((f"a.{suffix}", "not a whole") for suffix in ("parquet", "feather", "dta", "sas7bdat")),
        ("a.zip", "cannot be unpacked"),
        ("a.csv.gz", "cannot be read to its end"),
        ("a.xlsx", "as a workbook"),
        ("a.pkl", "A .pkl file"),
        ("a.tar.gz", "Unpack it"),
    ],
)
def test_a_damaged_or_unknown_file_is_refused_by_its_format(read, name, message):
    with pytest.raises(qb.InputError, match=message):
        read(gzip.compress(PRICES.encode() * 99)[:-20], name)


def test_what_a_file_unpacks_to_is_limited(read, tmp_path, monkeypatch):
    monkeypatch.setattr("quantboost.reading.paths.MAX_FILE_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", PRICES * 99)
    with pytest.raises(qb.InputError, match="holds more than"):
        qb.read_table(tmp_path / "a.zip")
    with pytest.raises(qb.InputError, match="holds more than"):
        read(gzip.compress(PRICES.encode() * 99), "a.csv.gz")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path / "a.xlsx")
    return path / "a.xlsx"


@pytest.mark.parametrize("cover", [[["Notes"], ["See the next sheet"]], [], [["As of", MAY_4]]])
def test_a_cover_sheet_is_not_taken_for_the_data(tmp_path, cover):
    path = workbook(tmp_path, About=cover, Data=[["Date", "x"], [MAY_4, 1.5]])
    with pytest.raises(qb.InputError, match=r"Data\. Set `sheet`"):
        qb.read_table(path)
    for sheet in ("Data", 1, "1"):
        assert qb.read_table(path, sheet=sheet).rows() == [(MAY_4, 1.5)]
    with pytest.raises(qb.InputError, match="Did you mean 'Data'"):
        qb.read_table(path, sheet="data")


def test_other_sheets_are_announced_unless_empty(tmp_path):
    rows = [["Date"], [MAY_4]]
    with pytest.warns(UserWarning, match="other sheets are B"):
        qb.read_table(workbook(tmp_path, A=rows, B=rows))
    with warnings.catch_warnings(action="error"):
        assert qb.read_table(workbook(tmp_path, A=rows, B=[])).rows() == [(MAY_4,)]


def test_a_sheets_true_numbers_keep_their_value(tmp_path):
    path = workbook(tmp_path, A=[["Date", "x"], [MAY_4, 1.234], [MAY_5, "1,25"]])
    assert qb.read_table(path, decimal=",")["x"].to_list() == [1.234, 1.25]
    with pytest.raises(qb.InputError, match="decimal"):
        qb.read_table(path)


def test_a_sheets_times_of_day_join_its_dates(tmp_path):
    path = workbook(tmp_path, A=[["Date", "Time", "x"], [MAY_4, dt.time(9, 30), 1]])
    assert qb.read_table(path).rows() == [(dt.datetime(2023, 5, 4, 9, 30), 1)]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_pandas_periods_stand_for_their_last_days(tmp_path, name):
    frame = pd.DataFrame({"x": [1.5]}, pd.period_range("2023-01", periods=1, freq="Q"))
    getattr(frame, f"to_{name[2:]}")(tmp_path / name)
    assert qb.read_table(tmp_path / name).rows() == [(dt.date(2023, 3, 31), 1.5)]


def test_files_may_be_named_after_an_index_or_a_date(write):
    assert qb.read_table(write(PRICES, "a/.SPX.csv").parent).rows() == [(".SPX", MAY_4, 1.5)]
    write("ticker,close\nA,1\n", "b/20230504.csv")
    table = qb.read_table(write("ticker,close\nA,2\n", "b/20230505.csv").parent, entity="ticker")
    assert table.select("entity", "time", "close").rows() == [("A", MAY_4, 1), ("A", MAY_5, 2)]


def test_a_sheets_rows_are_skipped_as_it_numbers_them(tmp_path):
    path = workbook(tmp_path, A=[[], [], [MAY_5, 7, 8], ["Id", MAY_4, MAY_5], ["A", 1, 2]])
    assert qb.read_table(path, skip_rows=3, wide="x").rows() == [("A", MAY_4, 1), ("A", MAY_5, 2)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("B.csv", "date,close\n"),
        ("B.csv", ""),
        ("README.txt", b"Saved on 2023-05-04, caf\xe9\n"),
        ("notes.txt", "Saved by hand\nsee, 3 of them\n"),
        ("symbols.csv", "ticker,name,listed\nA,Acme,1999-11-10\n"),
        ("A (1).csv", PRICES),
        ("A - Copy.csv", PRICES),
        ("old/B.csv", PRICES),
        ("backup.zip", ""),
    ],
)
@pytest.mark.parametrize("time", [None, "date"])
def test_a_stray_file_is_announced_and_blocks_nothing(write, name, text, time):
    folder = write(PRICES, "A.csv").parent
    write(text, name)
    write("locked", "~$A.xlsx")
    with pytest.warns(UserWarning, match="not read") as warned:
        assert qb.read_table(folder, time=time).rows() == [("A", MAY_4, 1.5)]
    assert str(warned[0].message).endswith(f": {Path(name).parts[0]}.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2023-05-04,1.5\n", "no header"),
        ("date,close\n2023-05-04,1.5\n2023-05-32,1\n", "'2023-05-32'"),
        ("Fecha,close\n2023-05-04,1.5\n", "no column of dates"),
        ("date,close\n2023-05-04,high\n", "holds String"),
        (b"date,close\n2023-05-04,1.5\xa0\n", "encoding"),
    ],
)
def test_a_broken_assets_file_is_not_passed_over(write, text, message):
    write(PRICES, "A.csv")
    with pytest.raises(qb.InputError, match=f"B.csv.*{message}"):
        qb.read_table(write(text, "B.csv").parent)


def test_a_file_with_other_fields_is_no_asset(write):
    write(PRICES, "A.csv")
    write(PRICES, "B.csv")
    with pytest.warns(UserWarning, match=r"dividends\.csv"):
        table = qb.read_table(write("date,amount\n2023-05-04,1\n", "dividends.csv").parent)
    assert table["entity"].to_list() == ["A", "B"]


def test_an_empty_column_takes_the_other_files_type(write):
    write("date,note,paid,x\n2023-05-04,,,\n", "A.csv")
    folder = write("date,note,paid,x\n2023-05-04,halt,2023-05-05,\n", "B.csv").parent
    table = qb.read_table(folder)
    assert table.dtypes[2:] == [pl.String, pl.Date, pl.Float64]
    assert table.rows() == [("A", MAY_4, None, None, None), ("B", MAY_4, "halt", MAY_5, None)]


def test_files_by_year_are_not_assets(write):
    write("date,ticker,close\n2022-05-04,A,1\n", "long/2022.csv")
    folder = write("date,ticker,close\n2023-05-04,A,2\n", "long/2023.csv").parent
    with pytest.warns(UserWarning, match="taken from 'ticker'"):
        assert qb.read_table(folder)["entity"].to_list() == ["A", "A"]

    write("date,close\n2022-05-04,1\n", "one/btc_2022.csv")
    with pytest.warns(UserWarning, match="one asset"):
        assert qb.read_table(write(PRICES, "one/btc_2023.csv").parent).columns == ["time", "close"]

    write(PRICES, "tokyo/2022.csv")
    tickers = qb.read_table(write(PRICES, "tokyo/2023.csv").parent)["entity"]
    assert tickers.to_list() == ["2022", "2023"]


def test_a_file_of_all_assets_among_theirs_is_refused(write):
    write(PRICES, "A.csv")
    folder = write("date,ticker,close\n2023-05-04,A,1\n2023-05-04,B,2\n", "all.csv").parent
    with pytest.raises(qb.InputError, match=r"not one for each asset.*`entity`"):
        qb.read_table(folder)


def test_an_archive_is_read_like_a_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("prices/A.csv", "prices/B.csv", "__MACOSX/prices/._A.csv"):
            archive.writestr(name, PRICES)
    assert qb.read_table(tmp_path / "a.zip").rows() == [("A", MAY_4, 1.5), ("B", MAY_4, 1.5)]


def test_a_stores_table_is_not_read_as_a_folder(tmp_path):
    qb.FeatureStore(tmp_path).write("t", {"time": [1], "x": [1]}, delay=0)
    with pytest.raises(qb.InputError, match="Delta Lake"):
        qb.read_table(tmp_path / "t")
