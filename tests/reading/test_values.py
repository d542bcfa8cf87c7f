"""Times, identifiers and numbers that could be taken for something else."""

import datetime as dt
import warnings

import pytest

import quantboost as qb

SECONDS = 1_683_192_600
MOMENT = dt.datetime(2023, 5, 4, 9, 30)


@pytest.mark.parametrize(("zeros", "unit"), [(0, "s"), (3, "ms"), (6, "us"), (9, "ns")])
def test_unix_times_of_any_unit(read, zeros, unit):
    text = f"t,x\n{SECONDS}{'0' * zeros},1\n-31536000{'0' * zeros},2\n"
    for date_format in ("unix", f"unix_{unit}"):
        times = read(text, time="t", date_format=date_format)["time"]
        assert times.to_list() == [dt.datetime(1969, 1, 1), MOMENT]


@pytest.mark.parametrize(
    ("cells", "date_format", "message"),
    [
        ([f"{SECONDS}000"], "unix_s", "no date between.*unix_ms"),
        ([f"{SECONDS}000", f"{SECONDS}000000"], "unix", "mixes units"),
        (["20230504093000"], "unix", "no date between.*pattern"),
        ([SECONDS], "excel", "no date between"),
        ([SECONDS], None, "'unix'"),
        (["04/05/23"], "%d/%m/%Y", "'04/05/23'"),
        (["04/05/2023"], "dd/mm/yyyy", "Give a pattern"),
    ],
)
def test_times_in_another_unit_are_refused(read, cells, date_format, message):
    with pytest.raises(qb.InputError, match=message):
        read("date,x\n" + "".join(f"{cell},1\n" for cell in cells), date_format=date_format)


def test_a_date_format_need_not_fit_every_column(read):
    text = "date,listed,paid\n04/05/2023,1999-11-10,06/07/2023\n"
    assert read(text, date_format="%d/%m/%Y").row(0) == (
        dt.date(2023, 5, 4),
        dt.date(1999, 11, 10),
        dt.date(2023, 7, 6),
    )


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("ncusip", ["12345678", "98765410"]),
        ("SEDOL", ["2046251", "2588173"]),
        ("tenor", ["1M", "3M"]),
        ("lpermno", ["10001", "10002"]),
        ("code", ["12345E10", "98765410"]),
        ("code", ["1111.T", "2222.T"]),
        ("code", ["037833100", "38259P508", "594918104"]),
        ("key", ["12345678901234567890", "12345678901234567891"]),
    ],
)
def test_identifiers_beside_the_entity_stay_text(read, name, codes):
    table = read(f"date,{name}\n" + "".join(f"2023-05-04,{code}\n" for code in codes))
    assert table[name].to_list() == codes


@pytest.mark.parametrize(("cell", "entity"), [("10001.0", "10001"), ('="000042"', "000042")])
def test_what_programs_add_to_an_identifier_is_removed(read, cell, entity):
    assert read(f"date,id,x\n2023-05-04,{cell},1\n", entity="id")["entity"][0] == entity


@pytest.mark.parametrize(("one", "other"), [("AA", "aa"), ("AA", "AA."), ("007", "7"), ("A", "Ａ")])
def test_one_asset_under_two_spellings_is_announced(read, one, other):
    text = f"date,id,x\n2023-05-04,{one},1\n2023-05-05,{other},1\n"
    with pytest.warns(UserWarning, match="two spellings"):
        read(text, entity="id")
    with warnings.catch_warnings(action="error"):
        assert read(text + f"2023-05-05,{one},2\n", entity="id")["entity"].n_unique() == 2


def test_an_identifier_that_excel_has_rounded_is_refused(read):
    with pytest.raises(qb.InputError, match=r"1\.23457E\+14.*digits are lost"):
        read("date,id,x\n2023-05-04,1.23457E+14,1\n", entity="id")


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("12,34,567.5", 1234567.5),
        ("₹1,00,000", 1e5),
        ("(1,23,45,678)", -12345678),
        ("2,00,000-", -2e5),
    ],
)
def test_indian_grouping(read, cell, value):
    assert read(f'date,x\n2023-05-04,"{cell}"\n')["x"].to_list() == [value]


@pytest.mark.parametrize(
    ("cells", "missing"),
    [
        (["-99.990", "0.25"], [-99.99]),
        (["-99,99", "0,25"], -99.99),
        (["-99.99", "0,25"], ["-99.99"]),
        (["-99,99", "0,25"], ["-99,99"]),
        (["-999", "25%"], [-999]),
        (["C", "0.25"], ["B", "C", "C"]),
    ],
)
def test_a_code_is_missing_however_it_is_spelled(read, cells, missing):
    text = "date;x\n" + "".join(f"2023-05-04;{cell}\n" for cell in cells)
    assert read(text, missing=missing)["x"].to_list() == [None, 0.25]


def test_a_code_may_stand_for_no_date(read):
    text = "date,end\n2023-05-04,present\n2023-05-04,0\n2023-05-04,2024-01-31\n"
    ends = read(text, missing=["present", 0])["end"]
    assert ends.to_list() == [None, None, dt.date(2024, 1, 31)]


def test_observations_with_short_years_are_in_the_past(read):
    times = read("date,x\n01/02/62,1\n01/02/05,2\n", date_format="%m/%d/%y")["time"]
    assert times.dt.year().to_list() == [1962, 2005]
