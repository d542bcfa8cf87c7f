"""Signs of trouble in market data."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.panel.calendar import elapsed_days, likely_periods_per_year
from quantboost.panel.codes import outlying_code
from quantboost.panel.columns import IDLE, LISTED, RETURN, MarketColumns
from quantboost.panel.endings import is_inferred
from quantboost.panel.moves import is_jump, is_spike, move_size
from quantboost.panel.panel import Panel
from quantboost.reading.entities import EntityMatch
from quantboost.reading.frames import KEYS

_SIGNIFICANT_FIGURES = 4
_STALE_RUN = 5  # dates

_GAP_IN_USUAL_STEPS = 1.6
_LONG_WEEKEND_DAYS = 5.0

# Real markets lose several of every hundred assets a year.
_FEWEST_EXITS_A_YEAR = 0.005  # for each asset


class Finding(NamedTuple):
    """One kind of trouble, and where it was found."""

    check: str
    message: str
    rows: pl.DataFrame  # worst first

    def as_record(self, most: int = 10) -> dict[str, Any]:
        """The finding in JSON's types, with its first `most` rows as examples."""
        rounded = pl.selectors.float().round_sig_figs(_SIGNIFICANT_FIGURES)
        shown = self.rows.head(most).with_columns(rounded).cast(pl.String).fill_null("none")
        return {
            "check": self.check,
            "message": self.message,
            "count": len(self.rows),
            "examples": [_example(row) for row in shown.rows(named=True)],
        }


def _example(row: dict[str, str]) -> str:
    """Such as "AAPL 2014-06-09 (return: -0.85)"."""
    words = [cell if name in KEYS else f"({name}: {cell})" for name, cell in row.items()]
    return " ".join(words)


def check_table(frame: pl.DataFrame, market: MarketColumns) -> list[Finding]:
    """All that is found in a `frame` of this `market`, even one too broken to make a panel of.

    Duplicates and impossible prices are reported, then set aside so that the other checks can run.
    """
    keys = [key for key in KEYS if key in frame]
    key_rows = frame.select(keys)
    repeated = key_rows.filter(key_rows.is_duplicated()).unique(maintain_order=True)
    findings = [Finding("duplicates", "Some entity and date has more than one row.", repeated)]
    if len(repeated):
        frame = frame.unique(keys, maintain_order=True)
    if market.price:
        price = pl.col(market.price)
        invalid = (price <= 0) | price.is_infinite()
        rows = frame.filter(invalid).select(*keys, price)
        message = "A price is zero, negative or infinite."
        findings.append(Finding("non-positive prices", message, rows))
        frame = frame.with_columns(pl.when(~invalid).then(price))
    return _with_rows(findings) + check_panel(Panel.build(frame, market))


def check_panel(panel: Panel) -> list[Finding]:
    """All that is found in a `panel`: in its calendar, its prices and its delistings."""
    findings = [_closed_dates(panel), _calendar_gaps(panel.calendar), _missing_dates(panel.frame)]
    if panel.has_returns:
        listed = panel.frame.filter(LISTED)
        findings += [
            _idle_rows(panel.frame),
            _stale_prices(listed),
            _jumps(listed),
            _spikes(listed),
        ]
    findings += [*_endings(panel), _missing_codes(panel.source)]
    return _with_rows(findings)


def unmatched_entities(match: EntityMatch, message: str) -> list[Finding]:
    """The finding with this `message`, if a `match` between two tables left any entity out."""
    rows = match.unmatched.sort(pl.col("near").is_null(), maintain_order=True).select("entity")
    return _with_rows([Finding("unmatched entities", message, rows)])


def _with_rows(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if len(finding.rows)]


def _worst_first(rows: pl.DataFrame, size: str | pl.Expr) -> pl.DataFrame:
    return rows.sort(size, descending=True, maintain_order=True)


def _closed_dates(panel: Panel) -> Finding:
    message = "Almost no asset has a price on these dates, so they were left out of the calendar."
    return Finding("closed dates", message, _worst_first(panel.closed, "prices"))


def _missing_codes(source: pl.DataFrame) -> Finding:
    found = []
    for column in source.select(pl.selectors.float(), pl.selectors.signed_integer()):
        if (code := outlying_code(column)) is not None:
            found.append((column.name, float(code), (column == column.min()).sum()))
    message = (
        "A column repeats a usual code for a missing value. If it is one, list it in `missing`."
    )
    return Finding(
        "missing-value codes",
        message,
        pl.DataFrame(found, ["column", "code", "rows"], orient="row"),
    )


def _idle_rows(frame: pl.DataFrame) -> Finding:
    message = "Nothing traded on these rows, so they count as having no price."
    return Finding("zero volume", message, frame.filter(IDLE).select(KEYS))


def _calendar_gaps(calendar: pl.Series) -> Finding:
    days = elapsed_days(calendar)
    usual = float(np.median(days[1:])) if len(days) > 1 else 1.0
    longest = _GAP_IN_USUAL_STEPS * usual
    if calendar.dtype.is_temporal():
        longest = max(longest, _LONG_WEEKEND_DAYS)
    gaps = pl.DataFrame({"time": calendar, "days": days}).filter(pl.col("days") > longest)
    message = "The calendar skips far more days than usual before these dates."
    return Finding("calendar gaps", message, _worst_first(gaps, "days"))


def _missing_dates(frame: pl.DataFrame) -> Finding:
    has_been_listed = pl.col(LISTED).cum_sum().over("entity") > 0
    holes = frame.filter(~pl.col(LISTED) & ~pl.col(IDLE) & has_been_listed).select(KEYS)
    return Finding("missing dates", "An entity has no value on some dates after its first.", holes)


def _stale_prices(listed: pl.DataFrame) -> Finding:
    starts_run = (pl.col(RETURN) != 0).fill_null(True)
    unchanged = listed.with_columns(run=starts_run.cum_sum()).filter(pl.col(RETURN) == 0)
    runs = unchanged.group_by("entity", "run", maintain_order=True).agg(
        pl.col("time").first(),
        dates=pl.len() + 1,  # with the date that set the price
    )
    stale = runs.filter(pl.col("dates") >= _STALE_RUN).drop("run")
    message = f"A price stays the same for {_STALE_RUN} dates or more."
    return Finding("stale prices", message, _worst_first(stale, "dates"))


def _largest_first(rows: pl.DataFrame) -> pl.DataFrame:
    return _worst_first(rows, move_size()).select(*KEYS, pl.col(RETURN).alias("return"))


def _jumps(listed: pl.DataFrame) -> Finding:
    message = "A price jumps like an unadjusted split, a spin-off or a bad print."
    return Finding("jumps", message, _largest_first(listed.filter(is_jump())))


def _spikes(listed: pl.DataFrame) -> Finding:
    message = "A price leaps and is back on the next date, like a bad print."
    return Finding("spikes", message, _largest_first(listed.filter(is_spike())))


def _endings(panel: Panel) -> list[Finding]:
    """Assets that leave without a declared delisting, or a panel that hardly any leave."""
    findings = []
    inferred = panel.endings.filter(is_inferred()).select(KEYS)
    assumed = panel.market.assumed_delisting_return
    if assumed is not None:
        message = (
            "Hindsight: these delistings were inferred from the data ending, and given a return "
            f"of {assumed:.0%}."
        )
        findings.append(Finding("inferred delistings", message, inferred))
    elif panel.has_returns:
        message = (
            "These assets' data ends with no delisting return. Their labels end at the last price, "
            "and miss any loss after it."
        )
        findings.append(Finding("unexplained exits", message, inferred))

    dates_a_year = likely_periods_per_year(panel.calendar, panel.market.periods_per_year)
    asset_years = len(panel.frame) / dates_a_year
    n_exits = panel.endings["has_left"].sum()
    if len(panel.endings) > 1 and n_exits < _FEWEST_EXITS_A_YEAR * asset_years:
        message = (
            "Hardly any asset ever leaves this panel: it holds survivors only, which flatters any "
            "result."
        )
        findings.append(Finding("survivors only", message, panel.endings.select("entity")))
    return findings
