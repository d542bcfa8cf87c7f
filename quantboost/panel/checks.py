"""Signs of trouble in market data."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from quantboost.panel.calendar import elapsed_days
from quantboost.panel.panel import DATE, DELISTED, LISTED, RETURN, MarketColumns, Panel
from quantboost.reading.frames import KEYS

_STALE_RUN = 5
_JUMP = np.log(1.5)
_JUMP_IN_TYPICAL_MOVES = 15
_SPIKE, _SPIKE_IN_TYPICAL_MOVES, _LEFT_AFTER_SPIKE = np.log(1.1), 10, 0.25


class Finding(NamedTuple):
    check: str
    message: str
    rows: pl.DataFrame  # where it was found, worst first

    def as_record(self, most: int = 10) -> dict[str, Any]:
        shown = (
            self.rows.head(most)
            .with_columns(pl.selectors.float().round_sig_figs(4))
            .cast(pl.String)
        )
        examples = [
            " ".join(cell if name in KEYS else f"({name}: {cell})" for name, cell in row.items())
            for row in shown.fill_null("none").rows(named=True)
        ]
        return {
            "check": self.check,
            "message": self.message,
            "count": len(self.rows),
            "examples": examples,
        }


def check_table(frame: pl.DataFrame, market: MarketColumns) -> list[Finding]:
    """All checks, on a table that may be too broken to make a panel of."""
    keys = [key for key in KEYS if key in frame]
    repeated = (
        frame.select(keys).filter(frame.select(keys).is_duplicated()).unique(maintain_order=True)
    )
    findings = [Finding("duplicates", "Some entity and date has more than one row.", repeated)]
    frame = frame.unique(keys, maintain_order=True) if len(repeated) else frame
    if market.price:
        price = pl.col(market.price)
        invalid = (price <= 0) | price.is_infinite()
        findings.append(
            Finding(
                "non-positive prices",
                "A price is zero, negative or infinite.",
                frame.filter(invalid).select(*keys, price),
            )
        )
        frame = frame.with_columns(pl.when(~invalid).then(price))
    return [finding for finding in findings if len(finding.rows)] + check_panel(
        Panel.build(frame, market)
    )


def check_panel(panel: Panel) -> list[Finding]:
    frame = panel.frame
    listed = frame.filter(LISTED)
    holes = frame.filter(~pl.col(LISTED) & (pl.col(LISTED).cum_sum().over("entity") > 0)).select(
        KEYS
    )
    findings = [
        Finding(
            "calendar gaps",
            "The calendar skips far more days than usual before these dates.",
            _calendar_gaps(panel.calendar),
        ),
        Finding("missing dates", "An entity has no value on some dates after its first.", holes),
    ]
    if panel.has_returns:
        findings += [
            Finding(
                "stale prices",
                f"A price stays the same for {_STALE_RUN} dates or more.",
                _stale_runs(listed),
            ),
            Finding(
                "jumps",
                "A price jumps like an unadjusted split, a spin-off or a bad print.",
                _jumps(listed),
            ),
            Finding(
                "spikes",
                "A price leaps and is back on the next date, like a bad print.",
                _spikes(listed),
            ),
        ]
    ends = (
        frame.filter(pl.col(LISTED) | pl.col(DELISTED))
        .group_by("entity", maintain_order=True)
        .agg(pl.col(DATE, "time", DELISTED).max())
    )
    ended = ends.filter(pl.col(DATE) < len(panel.calendar) - 1)
    if (assumed := panel.market.assumed_delisting_return) is not None:
        message = (
            "Hindsight: these delistings were inferred from the data ending, and given a return "
            f"of {assumed:.0%}."
        )
        findings.append(
            Finding("inferred delistings", message, ended.filter(~pl.col(DELISTED)).select(KEYS))
        )
    if len(ends) > 1 and ended.is_empty():
        message = (
            "No asset ever leaves this panel: it holds survivors only, which flatters any result."
        )
        findings.append(Finding("survivors only", message, ends.select("entity")))
    return [finding for finding in findings if len(finding.rows)]


def _calendar_gaps(calendar: pl.Series) -> pl.DataFrame:
    days = elapsed_days(calendar)
    usual = float(np.median(days[1:])) if len(days) > 1 else 1.0
    longest = max(1.6 * usual, 5.0 if calendar.dtype.is_temporal() else 0)  # a long weekend
    return (
        pl.DataFrame({"time": calendar, "days": days})
        .filter(pl.col("days") > longest)
        .sort("days", descending=True, maintain_order=True)
    )


def _stale_runs(listed: pl.DataFrame) -> pl.DataFrame:
    runs = listed.with_columns(run=(pl.col(RETURN) != 0).fill_null(True).cum_sum()).filter(
        pl.col(RETURN) == 0
    )
    lengths = runs.group_by("entity", "run", maintain_order=True).agg(
        pl.col("time").first(), dates=pl.len() + 1
    )
    return (
        lengths.filter(pl.col("dates") >= _STALE_RUN)
        .drop("run")
        .sort("dates", descending=True, maintain_order=True)
    )


def _large_moves(least: float, times_typical: float) -> pl.Expr:
    size = pl.col(RETURN).log1p().abs()
    return (size > least) & (size > times_typical * size.median().over("entity"))


def _largest_first(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.sort(pl.col(RETURN).log1p().abs(), descending=True, maintain_order=True).select(
        *KEYS, pl.col(RETURN).alias("return")
    )


def _jumps(listed: pl.DataFrame) -> pl.DataFrame:
    """Moves of a three-for-two split or more, either way, that dwarf the asset's typical move."""
    return _largest_first(listed.filter(_large_moves(0.95 * _JUMP, _JUMP_IN_TYPICAL_MOVES)))


def _spikes(listed: pl.DataFrame) -> pl.DataFrame:
    """These flatter a reversal signal, which seems to earn the way back."""
    move = pl.col(RETURN).log1p()
    undone = (move + move.shift(-1).over("entity")).abs() < _LEFT_AFTER_SPIKE * move.abs()
    return _largest_first(listed.filter(_large_moves(_SPIKE, _SPIKE_IN_TYPICAL_MOVES), undone))
