"""Dates as market data spells them. A month, a quarter or a year stands for its last day."""

import contextlib
import datetime as dt
import re

import polars as pl

from quantboost.errors import InputError
from quantboost.reading import epochs

# Anything as the day, then perhaps a time of day, AM or PM, and an offset from UTC.
_DAY_AND_CLOCK = (
    r"^(?P<day>.+?)"
    r"(?:[T\s]+(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"\s?(?P<half>[AaPp][Mm])?"
    r"\s?(?P<offset>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?$"
)
_ISO_DAY = r"^\d{4}-\d\d-\d\d$"
_SEPARATORS = r"[-/.,:\s]+"

# The patterns of days and periods apply to text whose separators have all become "-".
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
_SHORT_YEAR = r"^\d\d?-\w+-\d\d$"
_YEAR = r"(?P<year>(?:1[6-9]|2[01])\d\d)"  # 1600 to 2199
_PERIODS = (
    rf"^{_YEAR}(?P<month>\d\d)$",  # 202305
    rf"^{_YEAR}(?:-?[Mm]|-)(?P<month>\d\d?)$",  # 2023-05, 2023M5
    rf"^(?P<month>\d\d?|[A-Za-z]{{3,9}})-{_YEAR}$",  # 05-2023, May-2023
    rf"^{_YEAR}-?[Qq](?P<quarter>[1-4])$",  # 2023Q2
    rf"^[Qq](?P<quarter>[1-4])-?{_YEAR}$",  # Q2-2023
    rf"^{_YEAR}$",
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# Spellings that cannot be numbers, unlike 202305 or 2023.05.
_PLAINLY_A_DATE = (
    r"^(\d{1,4}[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4})\b|"
    r"^\d{4}-\d\d-\d\dT"
)
# Those, and spellings that a number may share: a year, a period, 20230504 or seconds since 1970.
_PERHAPS_A_DATE = re.compile(
    rf"{_PLAINLY_A_DATE}|^\d{{4}}\.\d\d\.\d\d|^\d\d[A-Za-z]{{3}}\d{{4}}$|"
    r"^(?:1[89]|20)\d\d(?:[-/:]?\s?[MmQq]\d\d?|[-/]\d\d?|(?:0\d|1[0-2])(?:[0-3]\d)?)?(?:\.0)?$|"
    r"^(?:[A-Za-z]{3,9}\.?(?: \d\d?,)?|Q[1-4]|\d\d?)[-/ ](?:19|20)\d\d$|^1\d{9}(?:000)*$"
)
_SAMPLE_SIZE = 200

# The codes in a `date_format` that give the day, and those that give the month.
_DAY_CODES = ("%d", "%e", "%j", "%F", "%D", "%s")
_MONTH_CODES = ("%m", "%b", "%B")

_FIRST_YYYYMM = 1600_01
_LEAST_CODED_DATE = 10_000  # from here on, a whole number may be a date rather than a count
_MOST_YEARS_AHEAD = 10  # beyond this, a two-digit year may belong to the century before
_SECONDS_PER_MINUTE = 60
_SECONDS_PER_HOUR = 3_600
_EARLIEST_YEAR = 1000  # "%Y" would read 23 as the year 23


def looks_like_dates(text: pl.Series) -> bool:
    """Whether most of the first values in `text` are spelled as only dates are."""
    sample = text.drop_nulls().head(_SAMPLE_SIZE)
    return sample.str.contains(_PLAINLY_A_DATE).sum() > len(sample) / 2


def may_be_date(cell: str | None) -> bool:
    """Whether a `cell` is spelled as a date may be, although 2023 may also be a number."""
    return cell is not None and bool(_PERHAPS_A_DATE.match(cell))


def may_be_dates(column: pl.Series) -> bool:
    """Whether a `column` of any type holds dates, or most of its first values may be dates."""
    if column.dtype != pl.String and not column.dtype.is_numeric():
        return column.dtype in (pl.Date, pl.Datetime)
    sample = column.drop_nulls().head(_SAMPLE_SIZE).cast(pl.String)
    return sum(map(may_be_date, sample)) > len(sample) / 2


def parse_other_times(column: pl.Series, date_format: str | None) -> pl.Series:
    """A further `column` of times, which need not be in the `date_format` of the main one."""
    try:
        return parse_times(column, date_format)
    except InputError:
        if date_format and looks_like_dates(column.cast(pl.String)):
            with contextlib.suppress(InputError):
                return parse_times(column)
        raise


def in_the_past(times: pl.Series, date_format: str | None) -> pl.Series:
    """The `times` of observations, where the %y of a `date_format` has read 62 as 2062."""
    if "%y" not in (date_format or ""):
        return times
    is_ahead = times.dt.year() > dt.date.today().year + _MOST_YEARS_AHEAD
    return times.dt.offset_by("-100y").zip_with(is_ahead, times)


def drop_midnight(times: pl.Series) -> pl.Series:
    """`times` as dates if all are naive midnights, as pandas and spreadsheets hold bare dates."""
    is_naive = isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None
    if is_naive and (times.dt.time() == dt.time()).all():
        return times.dt.date()
    return times


def as_clock(known_at: pl.Series) -> pl.Series:
    """`known_at`, which was read as an ordinary column of values, typed like a time column."""
    if known_at.dtype.is_float():  # files give plain counts of periods as floats
        return known_at.cast(pl.Int64)
    return drop_midnight(known_at)


def read_spelled(times: pl.Series) -> pl.Series:
    """Parse `times` that are text, or whole numbers that all read as YYYYMM or YYYYMMDD.

    Any others come back as they are.
    """
    if times.dtype == pl.String:
        return parse_times(times)
    if times.dtype.is_integer() and not (times.head(1) < _FIRST_YYYYMM).any():
        with contextlib.suppress(InputError):
            return parse_times(times)
    return times


def parse_times(column: pl.Series, date_format: str | None = None) -> pl.Series:
    """Read a column as times, and refuse any spelling that could mean two things.

    Args:
        column: Text, numbers or times.
        date_format: A pattern such as "%d/%m/%Y", or "excel", "unix" or "number". By default the
            spelling is recognised from the whole column.

    Returns:
        Dates, times (in UTC if they have offsets), or whole numbers that merely count periods.
    """
    if column.dtype in (pl.Date, pl.Datetime):
        return drop_midnight(column)
    if column.dtype.is_temporal() or column.dtype.is_nested():
        raise InputError(f"Column {column.name!r} holds {column.dtype}, not dates. Set `time`.")
    if isinstance(column.dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String)
    # A panel repeats each date for every asset, so each spelling is parsed only once.
    distinct = column.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return column.cast(pl.Date)
    text = distinct.cast(pl.String).str.replace(r"^(\d+)\.0$", "$1")  # floats such as 202305.0
    parsed = _declared(text, date_format) if date_format else _recognised(text)
    if parsed.has_nulls():
        value = distinct.filter(parsed.is_null())[0]
        row = (column == value).arg_true()[0] + 1
        raise InputError(
            f"In column {column.name!r}, {value!r} (data row {row:,}) is not a date like "
            f"{date_format or 'the others'}. Correct that row, set date_format, such as "
            "'%d/%m/%Y', or leave it out with skip_after_header or skip_footer. A code for no "
            "date belongs in `missing`."
        )
    return column.replace_strict(distinct, drop_midnight(parsed), default=None)


def _declared(text: pl.Series, date_format: str) -> pl.Series:
    """`text` read in the user's format, with null where it does not fit."""
    if date_format == "number":
        return text.cast(pl.Int64, strict=False)
    if "%" not in date_format and date_format not in epochs.FORMATS:
        known = ", ".join(epochs.FORMATS)
        raise InputError(
            f"date_format is {date_format!r}. Give a pattern such as '%d/%m/%Y', or one of "
            f"{known} and number."
        )
    if date_format in epochs.FORMATS:
        return epochs.from_count(text.cast(pl.Float64, strict=False), date_format)
    has_day = any(code in date_format for code in _DAY_CODES)
    try:
        if has_day:
            times = text.str.to_datetime(date_format, strict=False, time_unit="us")
        else:
            times = _declared_periods(text, date_format)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"date_format {date_format!r} is not valid: {error}") from error
    return pl.select(pl.when(times.dt.year() >= _EARLIEST_YEAR).then(times)).to_series()


def _declared_periods(text: pl.Series, date_format: str) -> pl.Series:
    """The last days of months or years. A day is added first, to make whole dates to parse."""
    if any(code in date_format for code in _MONTH_CODES):
        days = (text + " 01").str.to_date(date_format + " %d", strict=False)
    else:
        days = (text + " 01 12").str.to_date(date_format + " %d %m", strict=False)
    return days.dt.month_end()


def _with_october(text: pl.Series) -> pl.Series:
    """Restore the month 2019.10, which a spreadsheet writes as 2019.1."""
    has_padded_months = text.str.contains(r"^\d{4}\.0\d$").any()
    if has_padded_months:
        return text.str.replace(r"^(\d{4})\.1$", "$1.10")
    short = text.filter(text.str.contains(r"^\d{4}\.\d$"))
    if len(short) and not text.str.contains(r"^\d{4}\.10$").any():
        raise InputError(
            f"In column {text.name!r}, {short[0]!r} could be a month, a quarter or part of a "
            "year. Set date_format to '%Y.%m', or write it like 2019-10 or 2019Q1."
        )
    return text


def _recognised(text: pl.Series) -> pl.Series:
    """`text` read in the spelling that fits most of it, with null where that does not fit."""
    if text.str.contains(_ISO_DAY).all():  # the commonest needs none of what follows
        return text.str.to_date("%Y-%m-%d", strict=False)
    text = _with_october(text)
    parts = text.str.extract_groups(_DAY_AND_CLOCK).struct.unnest()
    dashed = parts["day"].str.replace_all(_SEPARATORS, "-").alias(text.name)
    days = _days(dashed, text)
    if not parts["hour"].count() or days.dtype != pl.Date:
        return days
    clock = _seconds_since_midnight(parts)
    if not clock.fill_null(0).cast(pl.Boolean).any():
        return days  # local midnights are bare dates, whatever their offset

    offsets = parts["offset"]
    if offsets.count() not in (0, len(offsets)):
        raise InputError(
            f"Column {text.name!r} mixes times with and without a UTC offset. Give all one."
        )
    seconds = clock - _seconds_ahead_of_utc(offsets)
    elapsed = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    times = days.cast(pl.Datetime("us")) + elapsed
    if offsets.count():
        return times.dt.replace_time_zone("UTC")
    return times


def _seconds_since_midnight(parts: pl.DataFrame) -> pl.Series:
    written_hour = pl.col("hour").cast(pl.Int64)
    is_afternoon = pl.col("half").str.contains("[Pp]")
    from_am_pm = written_hour % 12 + 12 * is_afternoon
    hour = pl.when(pl.col("half").is_null()).then(written_hour).otherwise(from_am_pm)
    minute = pl.col("minute").cast(pl.Int64)
    second = pl.col("second").cast(pl.Float64).fill_null(0)
    seconds = hour * _SECONDS_PER_HOUR + minute * _SECONDS_PER_MINUTE + second
    return parts.select(seconds).to_series()


def _seconds_ahead_of_utc(offsets: pl.Series) -> pl.Series:
    """From offsets such as -04:00, +0530 or +01. Z, UTC and no offset at all give 0."""
    hhmm = offsets.str.replace_all(r"\D", "").str.pad_end(4, "0").cast(pl.Int64)
    hours = hhmm // 100
    minutes = hhmm % 100
    sign = 1 - 2 * offsets.str.starts_with("-").cast(pl.Int64)
    seconds = hours * _SECONDS_PER_HOUR + minutes * _SECONDS_PER_MINUTE
    return (seconds * sign).fill_null(0)


def _days(text: pl.Series, original: pl.Series) -> pl.Series:
    """`text` as dates, or else as counts. Messages quote the `original`, with its separators."""
    dates = _best_reading(text, original)
    counts = text.cast(pl.Int64, strict=False)
    are_mostly_dates = dates.count() > len(dates) / 2
    # In a long enough count of periods, many of the numbers happen to read as years.
    are_counts = dates.has_nulls() and not counts.has_nulls() and (counts < _LEAST_CODED_DATE).all()
    if are_mostly_dates and not are_counts:
        _require_clear_century(dates, text, original)
        return dates

    if counts.count() and (counts >= _LEAST_CODED_DATE).all():
        raise InputError(
            f"Column {text.name!r} holds numbers such as {original[0]}. Set date_format to "
            "'excel' for spreadsheet days, 'unix' for seconds or finer units since 1970, "
            "'number' for plain counts, or a pattern such as '%y%m%d'."
        )
    # The caller names the first value that is left unread, so prefer the reading with fewer.
    if counts.count() > dates.count():
        return counts
    return dates


def _best_reading(text: pl.Series, original: pl.Series) -> pl.Series:
    """Try every spelling, and keep the one that reads the most values."""
    readings = [_period_ends(text, pattern) for pattern in _PERIODS]
    for pattern, formats in _DAY_FORMATS.items():
        matches = text.str.contains(pattern)
        if matches.any():
            matching = text.set(~matches.fill_null(False), None)
            readings += [matching.str.to_date(each, strict=False) for each in formats]
    readings.sort(key=pl.Series.null_count)
    best, runner_up = readings[:2]
    if not runner_up.has_nulls() and not best.equals(runner_up):
        example = original.filter(best != runner_up)[0]
        raise InputError(
            f"In column {text.name!r}, nothing tells the day from the month or year in "
            f"{example!r}. Set date_format, such as '%d/%m/%Y' or '%m/%d/%Y'."
        )
    return best


def _require_clear_century(dates: pl.Series, text: pl.Series, original: pl.Series) -> None:
    latest_year = dt.date.today().year + _MOST_YEARS_AHEAD
    unclear = text.str.contains(_SHORT_YEAR) & (dates.dt.year() > latest_year)
    if unclear.any():
        raise InputError(
            f"In column {text.name!r}, the century of {original.filter(unclear)[0]!r} is unclear. "
            "Write years with four digits, or set date_format, such as '%m/%d/%y'."
        )


def _period_ends(text: pl.Series, pattern: str) -> pl.Series:
    """The last day of each period that matches one of the `_PERIODS`, and null elsewhere."""
    parts = text.str.extract_groups(pattern).struct.unnest()
    if "month" in parts:
        numbers = [str(number) for number, _ in enumerate(_MONTHS, start=1)]
        abbreviated = pl.col("month").str.to_lowercase().str.head(3)
        last_month = abbreviated.replace(_MONTHS, numbers)
    elif "quarter" in parts:
        last_month = (3 * pl.col("quarter").cast(pl.Int32)).cast(pl.String)
    else:
        last_month = pl.lit("12")
    first_days = parts.select(pl.format("{}-{}-01", "year", last_month)).to_series()
    return first_days.str.to_date("%Y-%m-%d", strict=False).dt.month_end()
