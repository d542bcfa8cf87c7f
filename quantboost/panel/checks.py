"""Signs of trouble in market data."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.panel.calendar import elapsed_days
from quantboost.panel.columns import DATE, DELISTED, LISTED, RETURN, MarketColumns
from quantboost.panel.panel import Panel
from quantboost.reading.frames import KEYS

_SIGNIFICANT_FIGURES = 4
_STALE_RUN = 5  # dates

_GAP_IN_USUAL_STEPS = 1.6
_LONG_WEEKEND_DAYS = 5.0

# Moves are sizes of log returns, and an asset's typical move is its median one.
_JUMP = 0.95 * np.log(1.5)  # a three-for-two split, less a margin for that date's own move
_JUMP_IN_TYPICAL_MOVES = 15
_SPIKE = np.log(1.1)
_SPIKE_IN_TYPICAL_MOVES = 10
_LEFT_AFTER_SPIKE = 0.25  # the share of the move that may remain on the next date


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
    findings = [_calendar_gaps(panel.calendar), _missing_dates(panel.frame)]
    if panel.has_returns:
        listed = panel.frame.filter(LISTED)
        findings += [_stale_prices(listed), _jumps(listed), _spikes(listed)]
    findings += _endings(panel)
    return _with_rows(findings)


def _with_rows(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if len(finding.rows)]


def _worst_first(rows: pl.DataFrame, size: str | pl.Expr) -> pl.DataFrame:
    return rows.sort(size, descending=True, maintain_order=True)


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
    holes = frame.filter(~pl.col(LISTED) & has_been_listed).select(KEYS)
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


def _move_size() -> pl.Expr:
    return pl.col(RETURN).log1p().abs()


def _is_large(least: float, times_typical: float) -> pl.Expr:
    size = _move_size()
    typical = size.median().over("entity")
    return (size > least) & (size > times_typical * typical)


def _largest_first(rows: pl.DataFrame) -> pl.DataFrame:
    return _worst_first(rows, _move_size()).select(*KEYS, pl.col(RETURN).alias("return"))


def _jumps(listed: pl.DataFrame) -> Finding:
    """Moves of a three-for-two split or more, either way, that dwarf the asset's typical move."""
    jumps = listed.filter(_is_large(_JUMP, _JUMP_IN_TYPICAL_MOVES))
    message = "A price jumps like an unadjusted split, a spin-off or a bad print."
    return Finding("jumps", message, _largest_first(jumps))


def _spikes(listed: pl.DataFrame) -> Finding:
    """Large moves undone at once. They flatter a reversal signal, which earns the way back."""
    move = pl.col(RETURN).log1p()
    left = move + move.shift(-1).over("entity")
    is_undone = left.abs() < _LEFT_AFTER_SPIKE * move.abs()
    spikes = listed.filter(_is_large(_SPIKE, _SPIKE_IN_TYPICAL_MOVES), is_undone)
    message = "A price leaps and is back on the next date, like a bad print."
    return Finding("spikes", message, _largest_first(spikes))


def _endings(panel: Panel) -> list[Finding]:
    """Assets that leave without a declared delisting, or a panel that none ever leaves."""
    quoted = panel.frame.filter(pl.col(LISTED) | pl.col(DELISTED))
    ends = quoted.group_by("entity", maintain_order=True).agg(pl.col(DATE, "time", DELISTED).max())
    ended_early = ends.filter(pl.col(DATE) < len(panel.calendar) - 1)

    findings = []
    assumed = panel.market.assumed_delisting_return
    if assumed is not None:
        message = (
            "Hindsight: these delistings were inferred from the data ending, and given a return "
            f"of {assumed:.0%}."
        )
        inferred = ended_early.filter(~pl.col(DELISTED)).select(KEYS)
        findings.append(Finding("inferred delistings", message, inferred))
    if len(ends) > 1 and ended_early.is_empty():
        message = (
            "No asset ever leaves this panel: it holds survivors only, which flatters any result."
        )
        findings.append(Finding("survivors only", message, ends.select("entity")))
    return findings
