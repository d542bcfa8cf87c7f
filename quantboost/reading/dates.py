"""Dates as market data spells them. A month, a quarter or a year stands for its last day."""

import contextlib
import datetime as dt

import polars as pl

from quantboost.errors import InputError

_CLOCK = (
    r"^(?P<day>.+?)(?:[T\s]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s?(?P<half>[AaPp][Mm])?\s?(?P<offset>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?$"
)
# Applied to text whose separators have all become "-".
_DAY_FORMATS = {
    r"^\d{4}-\d\d?-\d\d?$": ["%Y-%m-%d"],
    r"^\d{8}$": ["%Y%m%d"],
    r"^\d\d?-\d\d?-\d{4}$": ["%d-%m-%Y", "%m-%d-%Y"],
    r"^\d\d?-\d\d?-\d\d$": ["%d-%m-%y", "%m-%d-%y", "%y-%m-%d"],
    r"^\d\d?-[A-Za-z]+-\d{4}$": ["%d-%B-%Y"],
    r"^\d\d?[A-Za-z]{3}\d{4}$": ["%d%b%Y"],
    r"^\d\d?-[A-Za-z]+-\d\d$": ["%d-%B-%y"],
    r"^[A-Za-z]+-\d\d?-\d{4}$": ["%B-%d-%Y"],
}
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_PERIODS = (
    rf"^{_YEAR}(?P<month>\d\d)$",
    rf"^{_YEAR}(?:-?[Mm]|-)(?P<month>\d\d?)$",
    rf"^(?P<month>\d\d?|[A-Za-z]{{3,9}})-{_YEAR}$",
    rf"^{_YEAR}-?[Qq](?P<quarter>[1-4])$",
    rf"^[Qq](?P<quarter>[1-4])-?{_YEAR}$",
    rf"^{_YEAR}$",
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FIRST_MONTH = 160_001
_EXCEL_DAYS_TO_1970 = 25_569


def looks_like_dates(text: pl.Series) -> bool:
    sample = text.drop_nulls().head(200)
    pattern = (
        r"^(\d{1,4}[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4})\b|"
        r"^\d{4}-\d\d-\d\dT"
    )
    return 2 * sample.str.contains(pattern).sum() > len(sample)


def drop_midnight(times: pl.Series) -> pl.Series:
    """Naive times that are all midnight are how pandas and spreadsheets hold bare dates."""
    is_naive = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None
    return times.dt.date() if is_naive and (times.dt.time() == dt.time()).all() else times


def as_clock(known_at: pl.Series) -> pl.Series:
    """A column of values that holds times. Files give plain counts of periods as floats."""
    return known_at.cast(pl.Int64) if known_at.dtype.is_float() else drop_midnight(known_at)


def read_spelled(times: pl.Series) -> pl.Series:
    """Text, and whole numbers that all read as YYYYMM or YYYYMMDD, as times. Others stay."""
    if times.dtype == pl.String:
        return parse_times(times)
    if times.dtype.is_integer() and not (times.head(1) < _FIRST_MONTH).any():
        with contextlib.suppress(InputError):
            return parse_times(times)
    return times


def parse_times(column: pl.Series, date_format: str | None = None) -> pl.Series:
    """Dates, times (in UTC if they have offsets), or whole numbers that merely count periods."""
    if column.dtype.is_temporal():
        return drop_midnight(column)
    distinct = column.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return column.cast(pl.Date)
    text = distinct.cast(pl.String).str.replace(r"^(\d+)\.0$", "$1")
    parsed = _declared(text, date_format) if date_format else _recognised(text)
    if parsed.has_nulls():
        value = distinct.filter(parsed.is_null())[0]
        raise InputError(
            f"In column {column.name!r}, {value!r} (data row "
            f"{(column == value).arg_true()[0] + 1:,}) is not a date like "
            f"{date_format or 'the others'}. Correct or remove that row, or set date_format, "
            "such as '%d/%m/%Y'."
        )
    return column.replace_strict(distinct, drop_midnight(parsed), default=None)


def _declared(text: pl.Series, date_format: str) -> pl.Series:
    if date_format == "number":
        return text.cast(pl.Int64, strict=False)
    if date_format in ("excel", "unix"):
        numbers = text.cast(pl.Float64, strict=False)
        seconds = (numbers - _EXCEL_DAYS_TO_1970) * 86_400 if date_format == "excel" else numbers
        return (
            (seconds * 1e3).round().cast(pl.Int64).cast(pl.Datetime("ms")).cast(pl.Datetime("us"))
        )
    if not any(code in date_format for code in ("%d", "%e", "%j", "%F", "%D", "%s")):
        by_month = any(code in date_format for code in ("%m", "%b", "%B"))
        suffix, codes = (" 01", " %d") if by_month else (" 01 12", " %d %m")
        return (text + suffix).str.to_date(date_format + codes, strict=False).dt.month_end()
    try:
        return text.str.to_datetime(date_format, strict=False, time_unit="us")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"date_format {date_format!r} is not valid: {error}") from error


def _with_october(text: pl.Series) -> pl.Series:
    """A spreadsheet writes the month 2019.10 as 2019.1."""
    short = text.filter(text.str.contains(r"^\d{4}\.\d$"))
    if text.str.contains(r"^\d{4}\.0\d$").any():
        return text.str.replace(r"^(\d{4})\.1$", "$1.10")
    if len(short) and not text.str.contains(r"^\d{4}\.10$").any():
        raise InputError(
            f"In column {text.name!r}, {short[0]!r} could be a month, a quarter or part of a "
            "year. Set date_format to '%Y.%m', or write it like 2019-10 or 2019Q1."
        )
    return text


def _recognised(text: pl.Series) -> pl.Series:
    text = _with_october(text)
    parts = text.str.extract_groups(_CLOCK).struct.unnest()
    days = _days(parts["day"].str.replace_all(r"[-/.,:\s]+", "-").alias(text.name), text)
    if parts["hour"].null_count() == len(parts) or days.dtype != pl.Date:
        return days
    hour = pl.col("hour").cast(pl.Int64)
    hour = (
        pl.when(pl.col("half").is_null())
        .then(hour)
        .otherwise(hour % 12 + 12 * pl.col("half").str.contains("[Pp]"))
    )
    seconds = (
        hour * 3600
        + pl.col("minute").cast(pl.Int64) * 60
        + pl.col("second").cast(pl.Float64).fill_null(0)
    )
    clock = parts.select(seconds).to_series()
    if not clock.fill_null(0).cast(pl.Boolean).any():  # local midnights, whatever their offset
        return days
    if parts["offset"].count() not in (0, len(parts)):
        raise InputError(
            f"Column {text.name!r} mixes times with and without a UTC offset. Give all one."
        )
    digits = parts["offset"].str.replace_all(r"\D", "").str.pad_end(4, "0").cast(pl.Int64)
    east = (digits // 100 * 3600 + digits % 100 * 60) * (
        1 - 2 * parts["offset"].str.starts_with("-").cast(pl.Int64)
    )
    elapsed = ((clock - east.fill_null(0)) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    times = days.cast(pl.Datetime("us")) + elapsed
    return times.dt.replace_time_zone("UTC") if parts["offset"].count() else times


def _days(text: pl.Series, original: pl.Series) -> pl.Series:
    readings = [_period_ends(text, pattern) for pattern in _PERIODS]
    for pattern, formats in _DAY_FORMATS.items():
        if (matches := text.str.contains(pattern)).any():
            only = text.set(~matches.fill_null(False), None)
            readings += [only.str.to_date(each, strict=False) for each in formats]
    readings.sort(key=pl.Series.null_count)
    best, second = readings[:2]
    if not second.has_nulls() and not best.equals(second):
        raise InputError(
            f"In column {text.name!r}, nothing tells the day from the month or year in "
            f"{original.filter(best != second)[0]!r}. Set date_format, such as '%d/%m/%Y' or "
            "'%m/%d/%Y'."
        )
    counts = text.cast(pl.Int64, strict=False)
    if 2 * best.count() <= len(best) or (
        best.has_nulls() and counts.count() == len(counts) and (counts < 10_000).all()
    ):
        if (counts >= 10_000).all() and counts.count():
            raise InputError(
                f"Column {text.name!r} holds numbers such as {original[0]}. Set date_format to "
                "'excel' for spreadsheet days, 'unix' for seconds, 'number' for plain counts, or a "
                "pattern such as '%y%m%d'."
            )
        return counts if counts.count() > best.count() else best
    if (
        late := text.str.contains(r"^\d\d?-\w+-\d\d$")
        & (best.dt.year() > dt.date.today().year + 10)
    ).any():
        raise InputError(
            f"In column {text.name!r}, the century of {original.filter(late)[0]!r} is unclear. "
            "Write years with four digits."
        )
    return best


def _period_ends(text: pl.Series, pattern: str) -> pl.Series:
    parts = text.str.extract_groups(pattern).struct.unnest()
    month = pl.lit("12")
    if "month" in parts:
        month = (
            pl.col("month")
            .str.to_lowercase()
            .str.head(3)
            .replace(_MONTHS, [str(k) for k in range(1, 13)])
        )
    elif "quarter" in parts:
        month = (3 * pl.col("quarter").cast(pl.Int32)).cast(pl.String)
    first_days = parts.select(pl.format("{}-{}-01", "year", month)).to_series()
    return first_days.str.to_date("%Y-%m-%d", strict=False).dt.month_end()
