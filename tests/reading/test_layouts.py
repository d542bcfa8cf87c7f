"""Headers, separators and shapes, as vendors and spreadsheets write them."""

import csv
import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest

import quantboost as qb
from quantboost.reading.options import ReadOptions
from quantboost.reading.tables import read as read_with_notes

MAY_4 = dt.date(2023, 5, 4)
MAY_5 = dt.date(2023, 5, 5)
ONE = [(MAY_4, 1.5), (MAY_5, 2.5)]
ROWS = "2023-05-04,1.5\n2023-05-05,2.5\n"
TWO = [("A", MAY_4, 1.5), ("A", MAY_5, 2.5), ("B", MAY_4, 3.5), ("B", MAY_5, 4.5)]
FIELDS = [("A", MAY_4, 1.5, 10), ("B", MAY_4, 3.5, 30)]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Made by us, for you\nWe buy; they sell\nNo more\n\n,x\n" + ROWS + "\nEnd of file\n", {}),
        ("Start Date,1/1/2020\nPeriod,Daily\n\nDate,x\n" + ROWS, {}),
        ('"Our" index, rebased\ndate,x\n' + ROWS + "Source: Us, Inc.\n", {}),
        ("date,x\nday,closing price\nno unit,USD\n" + ROWS, {}),
        ("date,x\nfactors,1\nTransform:,5\n" + ROWS, {}),
        ("Fecha,x\n,USD\n" + ROWS, {"time": "fecha"}),
        ("date,x\n,100\n" + ROWS + "Total,4\n", {"skip_after_header": 1, "skip_footer": 1}),
        ('A "title\n\n2023-01-01,7\ndate,x\n' + ROWS, {"skip_rows": 3}),
        (ROWS, {"names": ["date", "x"]}),
        ("Fecha,Cierre\n" + ROWS, {"names": ["date", "x"]}),
        ("date~x\n" + ROWS.replace(",", "~"), {"separator": "~"}),
        ("  date      x\n" + ROWS.replace(",", "    "), {"separator": " "}),
        ("date\tx\n" + ROWS.replace(",", "\t"), {"separator": r"\t"}),
        ("Prices, by me, for you\nA, b\ndate;x\n2023-05-04;1,5\n2023-05-05;2,5\n", {}),
        ("date,x\r" + ROWS.replace("\n", "\r"), {}),
        (",date,x\n7,2023-05-05,2.5\n8,2023-05-04,1.5\n", {}),
        (",x\n" + ROWS + "\nSource:\nOurselves\n", {}),
        ("Unnamed: 0,x\n" + ROWS, {}),
        ("year,month,day,x\n2023,5,4,1.5\n2023,5,5,2.5\n", {}),
    ],
)
def test_one_series_among_titles_labels_and_footers(read, text, options):
    table = read(text, **options)
    assert (table.columns, table.rows()) == (["time", "x"], ONE)


def test_what_is_passed_over_is_listed(write):
    path = write("Made up\nsasdate,x\nTransform:,5\n" + ROWS + "Source: us\n")
    notes = read_with_notes(path, ReadOptions(time="sasdate")).notes
    assert [note.split("'")[1] for note in notes] == ["Made up", "Transform:, 5", "Source: us"]


@pytest.mark.parametrize(
    "text",
    [
        "Dates,A,,Dates,B\n2023-05-04,1.5,,2023-05-05,4.5\n2023-05-05,2.5,,2023-05-04,3.5\n",
        ",A,B\nDates,PX_LAST,PX_LAST\n2023-05-04,1.5,3.5\n2023-05-05,2.5,4.5\n",
        "Dates,A,B\n,PX_LAST,PX_LAST\n2023-05-04,1.5,3.5\n2023-05-05,2.5,4.5\n",
        "A,,,B,\nDate,PX_LAST,,Date,PX_LAST\n"
        "2023-05-04,1.5,,2023-05-04,3.5\n2023-05-05,2.5,,2023-05-05,4.5\n"
        "2023-05-08,#N/A N/A,,,\n",
        "ticker,2023-05-04,2023-05-05,2023-05-08\nA,1.5,2.5,\nB,3.5,4.5,NA\n",
        ",20230504,20230505\nA,1.5,2.5\nB,3.5,4.5\n",
        "Closes\nName;4 May 2023;5 May 2023\nA;1,5;2,5\nB;3,5;4,5\n",
        ",date,A,B,C\n0,2023-05-04,1.5,3.5,\n1,2023-05-05,2.5,4.5,#N/A Invalid Security\n",
    ],
)
def test_wide_tables(read, text):
    table = read(text, wide="x")
    assert (table.columns, table.rows()) == (["entity", "time", "x"], TWO)


@pytest.mark.parametrize("index_name", [None, "Date", "Fecha"])
@pytest.mark.parametrize("levels", [(None, None), ("Ticker", "Price")])
@pytest.mark.parametrize("ticker_first", [True, False])
def test_pandas_double_headers(read, index_name, levels, ticker_first):
    columns = pd.MultiIndex.from_product([["A", "B"], ["Close", "Volume"]], names=levels)
    frame = pd.DataFrame([[1.5, 10, 3.5, 30]], pd.Index([MAY_4], name=index_name), columns)
    table = read((frame if ticker_first else frame.swaplevel(axis=1)).to_csv())
    assert (table.columns, table.rows()) == (["entity", "time", "Close", "Volume"], FIELDS)


def test_bloombergs_merged_cells(read):
    table = read(
        "Start Date,5/4/2023\nEnd Date,\n\n,A Equity,,B Equity,\n,Cap,Ratio,Cap,Ratio\n"
        "Dates,CUR_MKT_CAP,PE,CUR_MKT_CAP,PE\n2023-05-04,1.5,10,3.5,30\n"
    )
    assert table.columns == ["entity", "time", "CUR_MKT_CAP", "PE"]
    assert table.rows() == [(f"{name} Equity", *rest) for name, *rest in FIELDS]


def test_a_double_header_of_unknown_names_needs_to_be_told(read):
    text = ",A,A,B,B\n,p,q,p,q\n2023-05-04,1.5,10,3.5,30\n"
    with pytest.raises(qb.InputError, match="entity_row"):
        read(text)
    assert read(text, entity_row=1).rows() == FIELDS
    assert read(text, entity_row=2)["entity"].to_list() == ["p", "q"]


def test_years_across_the_top_with_a_row_per_field(read):
    text = "Country,Series,2021,2022\nA,gdp,1,2\nA,cpi,3,..\nB,gdp,5,6\n"
    with pytest.raises(qb.InputError, match="Set `entity`"):
        read(text, wide="v")
    with pytest.warns(UserWarning, match="across the top"):
        read(text)
    table = read(text, wide="v", entity="country", pivot="series")
    assert table.drop("time").rows() == [
        ("A", 1, 3),
        ("A", 2, None),
        ("B", 5, None),
        ("B", 6, None),
    ]
    assert table["time"][0] == dt.date(2021, 12, 31)


def test_the_world_banks_years(read):
    table = read("Country,2021 [YR2021],2022 [YR2022]\nA,1.5,2.5\n", wide="x")
    assert table["time"].dt.year().to_list() == [2021, 2022]


def test_names_that_are_numbers_stay_names(read):
    assert read(",10001,10002\n2023-05-04,1,2\n", wide="x")["entity"].to_list() == [
        "10001",
        "10002",
    ]
    assert read("Date,1 Mo,1.5 Mo\n2023-05-04,1,2\n").columns == ["time", "1 Mo", "1.5 Mo"]


def test_a_file_without_a_header_may_have_a_clock(read):
    text = "2023.05.04,09:30,1.5\n2023.05.04,09:31,2.5\n"
    times = read(text, names=["date", "time", "close"])["time"]
    assert times.to_list() == [dt.datetime(2023, 5, 4, 9, 30), dt.datetime(2023, 5, 4, 9, 31)]


FUNDAMENTALS = (
    "ticker,concept,unit,form,period_end,filed,value\n"
    "A,Sales,USD,10-K,2022-12-31,2023-02-15,900\n"
    "A,Shares,shares,10-K,2022-12-31,2023-02-15,50\n"
    "A,Shares,shares,10-K/A,2022-12-31,2023-04-20,55\n"
)


def test_a_row_per_concept_is_pivoted(read, tmp_path):
    store = qb.FeatureStore(tmp_path / "store")
    keys = {"entity": "ticker", "time": "period_end"}
    with pytest.raises(qb.InputError, match="pivot = 'concept'"):
        store.write("f", read(FUNDAMENTALS, **keys).rename({"filed": "known_at"}))
    store.write("f", read(FUNDAMENTALS, pivot="concept", **keys).rename({"filed": "known_at"}))
    asked = {"entity": ["A"] * 3, "time": ["2023-02-14", "2023-02-15", "2023-04-20"]}
    assert store.as_of(asked, "f").drop("entity", "time").rows() == [
        (None, None, None),
        ("10-K", 900, 50),
        ("10-K/A", 900, 55),
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (",Fecha,x\n0,2023-05-04,1\n1,2023-05-05,2\n", {}, "'Fecha'.*Set `time`"),
        (",ym,x\n0,202304,1\n1,202305,2\n", {}, "'ym'.*Set `time`"),
        ("month,as_of,x\n5,2023-05-04,1\n", {}, "'month'.*'as_of'.*Set `time`"),
        ("time,stamp,x\n09:30,2023-05-04,1\n", {}, "'stamp'.*Set `time`"),
        ("timestamp,trade_date,x\n2024-01-01,2023-05-04,1\n", {}, "Any of.*Set `time`"),
        ("Fecha,x\ndia,USD\n" + ROWS, {}, "could be the header.*skip_rows"),
        ("Cd,Mnt,R\ncode,month,return\n9,2023-05,1\n", {}, "could be the header"),
        (ROWS, {}, "no header.*`names`"),
        ("date,x\n" + ROWS, {"skip_rows": 1}, "no header"),
        (ROWS, {"names": ["date"]}, "column 2, which has no name"),
        (ROWS, {"names": ["date", "x", "y"]}, "3 names"),
        ("date,x\n,7\n" + ROWS, {}, "'date' is missing"),
        ("date,x\n########,7\n" + ROWS, {}, "'########'"),
        ("year,quarter,ended,x\n2023,1,2023-04-30,1\n", {}, "'ended'.*Set `time`"),
        ("date,x\nNA,7\n" + ROWS, {}, "'NA'.*not a date"),
        ("date,^x$\n" + ROWS, {}, "Rename it"),
        ("date,x\n" + ROWS, {"wide": "time"}, "a name for the values"),
        ("date,x,x\n2023-05-04,1,2\n", {}, "Two columns are named 'x'"),
        ("Dates,A,Dates,B\n2023-05-04,1,2023-05-04,2\n", {}, "set `wide`"),
        ("date,k,v\n2023-05-04,a,1\n2023-05-04,a,2\n", {"pivot": "k"}, "two different values"),
        ("date,k,v,w\n2023-05-04,a,1,2\n", {"pivot": "k"}, "pivot_values"),
        ("date,x\n" + ROWS, {"skip_footer": 9}, "empty"),
    ],
)
def test_what_the_file_does_not_settle_names_a_setting(read, text, options, message):
    with pytest.raises(qb.InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("month,day,date,x\n5,Thu,2023-05-04,1\n", MAY_4),
        ("period,quarter,datadate,x\nFY,2,2023-05-04,1\n", MAY_4),
        ("year,month,x\n2023,May,1\n", dt.date(2023, 5, 31)),
        ("Year,Quarter,x\n2023,Q2,1\n", dt.date(2023, 6, 30)),
        ("time,x\n3,1\n", 3),
        (",x\n3,1\n", 3),
    ],
)
def test_the_time_is_the_column_that_holds_it(read, text, expected):
    assert read(text)["time"].to_list() == [expected]


@pytest.mark.parametrize("start", ["2019-01-15", "20190115"])
def test_a_gap_in_the_first_row_does_not_make_it_a_header(read, start):
    table = read(f"end,start,ticker\n,{start},A\n{start},{start},B\n,{start},C\n")
    assert table["ticker"].to_list() == ["A", "B", "C"]


def test_a_wide_table_may_have_remarks(read):
    text = "date,A,Remarks\n2023-05-04,1.5,fine\n"
    with pytest.raises(qb.InputError, match="`text`"):
        read(text, wide="x")
    assert read(text, wide="x", text="remarks").rows() == TWO[:1]


@pytest.mark.parametrize(
    "text",
    [
        "Price,Close,Close,Close\nTicker,A,DAY,TIME\nDate,,,\n2023-05-04,1.5,2.5,3.5\n",
        "Date,A,DAY,TIME\n2023-05-04,1.5,2.5,3.5\n",
        ",A,DAY,TIME,value\n2023-05-04,1.5,2.5,3.5,\n",
    ],
)
def test_tickers_may_be_named_like_dates(read, text):
    assert read(text, wide="x").drop("time").rows() == [("A", 1.5), ("DAY", 2.5), ("TIME", 3.5)]


@pytest.mark.filterwarnings("ignore:.*across the top")
@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("ticker,2021,2022,Total", {}),
        ("ticker,1M,3M,1Y", {}),
        ("ticker,1,3,12", {}),
        ("ticker,0.25,0.5,1.0", {"skip_rows": 0}),
    ],
)
def test_a_header_of_numbers(read, header, options):
    table = read(header + "\nA,1.5,1.6,3.1\nB,2.5,1.0,3.5\n", **options)
    assert (table.columns, len(table)) == (header.split(","), 2)


@pytest.mark.parametrize(
    "text",
    [
        "ticker,added,removed\nA,,\nB,2000-06-05,\nC,2001-01-02,2005-01-03\n",
        "ticker,cap,ratio\nA,NA,NA\nB,1.5,2.5\nC,1.6,2.6\n",
        "ticker,cap,ratio\nA,NA,2.5\nB,1.5,2.5\nC,1.6,2.6\n",
    ],
)
def test_a_first_row_with_gaps_is_data(read, text):
    assert read(text)["ticker"].to_list() == ["A", "B", "C"]


def test_a_caption_of_two_lines_starts_a_table(read):
    text = ",x\n202301,1\n202302,2\n\nAnnual Factors:\nJanuary-December\n,x\n2023,3\n"
    assert read(text, table=2).rows() == [(dt.date(2023, 12, 31), 3)]


def test_a_row_counter_is_not_a_panels_time(read):
    assert "time" not in read(",ticker,x\n0,A,1\n1,A,2\n", entity="ticker")


@pytest.mark.parametrize("n_rows", [30, 30_000])
@pytest.mark.parametrize(
    "faults",
    [
        {-20: '2023-05-04,"open,1'},
        {-20: '2023-05-04,"open,1', -10: '2023-05-04,shut",1'},
        {-20: '2023-05-04,"open,1', -10: '2023-05-04,"whole",1'},
        {-20: '2023-05-04,",1', -19: '2023-05-04,",1'},
        {-1: '2023-05-04,a,"1,2'},
        {2: '2023-05-04,a,"1'},
    ],
)
def test_an_unclosed_quote_is_refused_by_its_line(read, n_rows, faults):
    lines = ["date,note,x"] + ["2023-05-04,fine,1"] * n_rows
    for number, line in faults.items():
        lines[number] = line
    with pytest.raises(qb.InputError, match=f"line {min(faults) % len(lines) + 1:,} "):
        read("\n".join(lines))


@pytest.mark.parametrize("seed", range(12))
def test_any_well_quoted_text_comes_back_as_written(read, seed):
    rng = np.random.default_rng(seed)
    pieces = ["a", "b c", ",", ";", '"', "\n", "|", "\t", "é", "'"]
    notes = ["n" + "".join(rng.choice(pieces, 4)) + "n" for _ in range(40)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=",;\t|"[seed % 4], quoting=seed % 2, lineterminator="\n")
    writer.writerows([["date", "note", "x"], *([MAY_4, note, 7] for note in notes)])
    assert read(text.getvalue()).rows() == [(MAY_4, note, 7) for note in notes]


def test_an_inch_mark_is_no_quote(read):
    assert read('date,size\n2023-05-04,a 5" disk\n2023-05-05,b\n')["size"][0] == 'a 5" disk'


def test_a_folders_name_adds_no_column(read):
    assert read("date,x\n" + ROWS, "year=2020/ticker=A/a.csv").rows() == ONE
