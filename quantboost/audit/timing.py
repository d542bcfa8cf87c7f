"""Statistical evidence of look-ahead in finished columns, whose code nobody has.

An honest feature moves with labels that are over. One that includes its own row's label, or a later
one, moves with that label instead. So each feature's changes are correlated, by ranks within each
entity, with the label at several leads and lags.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri

from quantboost.audit.far_ahead import Returns, screen_far_ahead
from quantboost.audit.result import AuditResult
from quantboost.errors import InputError
from quantboost.panel.calendar import find_shifted, index_times
from quantboost.reading.frame_times import with_times
from quantboost.reading.frames import (
    KEYS,
    require_columns,
    require_complete,
    require_unique,
    to_polars,
)
from quantboost.reading.from_pandas import column_name
from quantboost.stats.means import mean_test
from quantboost.stats.ranks import blocks, centred_ranks
from quantboost.wording import counted

_REACH = 3
LEADS = tuple(range(-_REACH, _REACH + 2))  # one more, to see the last one's echo
_SERIES = ("label", "size", "change")
_WORDS = {"label": "the label", "size": "the label's size", "change": "the label's change"}
_MARGIN = 0.2  # of correlation, beyond what the past and an echo explain
# An honest predictor's change would reach these only if its R² were above about 60%.
_OUTRIGHT, _OUTRIGHT_CHANGE = 0.55, 0.4
_SAME_AS_LABEL = 0.85
_FALSE_ALARMS = 0.002
_FEWEST_ROWS, _SAMPLED_ROWS = 50, 4000


@dataclass
class TimingScreen(AuditResult):
    """`profile` has each column's correlation with each series of the label, by lead."""

    profile: pl.DataFrame = field(default_factory=pl.DataFrame)

    def as_record(self) -> dict[str, Any]:
        return {
            **super().as_record(),
            "profile": self.profile.filter(pl.col("column").is_in(self.flagged)).to_dicts(),
        }


class _Rows:
    """A panel sorted by entity and date, and shifts along its calendar."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame.sort(KEYS)
        self.dates = index_times(self.frame["time"])[1]
        self._keys = self.frame["entity"].rle_id().to_numpy().astype(np.int64) << 32 | self.dates
        self._entities = list(blocks(self._keys >> 32))
        self._sources: dict[int, np.ndarray] = {}

    def shifted(self, values: np.ndarray, lead: int, rows: np.ndarray | None = None) -> np.ndarray:
        if rows is None and lead not in self._sources:
            self._sources[lead] = find_shifted(self._keys, lead)
        sources = self._sources[lead] if rows is None else find_shifted(self._keys, lead, rows)
        return np.where(sources < 0, np.nan, values[sources])

    def numbers(self, name: str) -> np.ndarray:
        values = self.frame[name].cast(pl.Float64).to_numpy()
        return np.where(np.isfinite(values), values, np.nan)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Ranks within each entity, with mean 0 and variance 1 overall."""
        ranks = np.empty(len(values))
        for block in self._entities:
            matrix = centred_ranks(block.matrix(values))
            matrix /= np.maximum(np.count_nonzero(~np.isnan(matrix), axis=1), 1)[:, None]
            ranks[block.rows] = matrix.ravel()[block.cells]
        spread = np.sqrt(np.nansum(np.square(ranks)) / max(np.count_nonzero(~np.isnan(ranks)), 1))
        return ranks / spread if spread > 0 else ranks


def screen_timing(
    frame: Any, label: str = "y", *, horizon: int = 1, columns: Sequence[str] | None = None
) -> TimingScreen:
    """Flag columns tied to their own row's label, or a later one, beyond what prediction explains.

    Labels that behave like returns are also added up, to find what reads up to a year ahead.

    Args:
        frame: Entity, time, finished features and the label.
        label: The label's column.
        horizon: Its length in dates.
        columns: The features to screen. Unset: all.
    """
    data = to_polars(frame, "The frame")
    label = column_name(label)
    columns = [] if columns is None else [column_name(name) for name in columns]
    require_columns(data, ["time", label, *columns], "The frame")
    if data.is_empty():
        raise InputError("The frame has no rows.")
    if not holding_numbers(data, [label]):
        raise InputError(f"The frame: the label {label!r} holds {data[label].dtype}, not numbers.")
    data = with_times(data, "The frame")
    data = data if "entity" in data else data.with_columns(entity=0)
    require_complete(data, KEYS, "The frame")
    require_unique(data, KEYS, "The frame")
    names = [name for name in columns or data.columns if name not in (*KEYS, label)]
    result = screen_nearby(data, label, horizon, names)
    later_labels = Returns(label, step=horizon, lag=horizon, are_labels=True)
    screen_far_ahead(result, data, holding_numbers(data, names), later_labels)
    return result


def holding_numbers(data: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Those of some `names` whose columns in the `data` can be screened."""
    return [
        name for name in names if data[name].dtype.is_numeric() or data[name].dtype == pl.Boolean
    ]


def screen_nearby(data: pl.DataFrame, label: str, horizon: int, names: list[str]) -> TimingScreen:
    """Compare some columns' changes with the labels of the next few dates.

    Args:
        data: Entity, time, the columns and the label.
        label: The label's column.
        horizon: Its length in dates.
        names: The columns.
    """
    numeric = holding_numbers(data, names)
    rows, result = _Rows(data.select(*KEYS, label, *numeric)), TimingScreen("timing screen", "")
    y = rows.numbers(label)
    series = [rows.scores(values) for values in (y, np.abs(y), y - rows.shifted(y, -1))]
    targets = np.array(
        [rows.shifted(values, lead) for values in series for lead in LEADS], np.float32
    )
    known, filled = (~np.isnan(targets)).astype(np.float32), np.nan_to_num(targets)
    critical = -ndtri(_FALSE_ALARMS / (2 * len(targets) * max(len(numeric), 1)))
    sampled = np.random.default_rng(0).permutation(len(y))[:_SAMPLED_ROWS]
    unfinished = np.array([rows.shifted(series[2], -age, sampled) for age in range(horizon + 1)])
    profile, screened = [], 0
    for name in numeric:
        x = rows.numbers(name)
        change = rows.scores(x - rows.shifted(x, -1))
        counts = known @ (~np.isnan(change)).astype(np.float32)
        if counts[_REACH] < _FEWEST_ROWS:
            result.unchecked.append(f"{name!r} has under {_FEWEST_ROWS} changes that meet a label.")
            continue
        if not np.nan_to_num(change).any():
            result.notes.append(
                f"{name!r} never varies within an entity, so its timing cannot be seen."
            )
            continue
        screened += 1
        correlations = (
            filled @ np.nan_to_num(change).astype(np.float32) / np.maximum(counts, 1)
        ).reshape(len(_SERIES), -1)
        profile += [
            (name, kind, lead, float(correlations[k, j]))
            for k, kind in enumerate(_SERIES)
            for j, lead in enumerate(LEADS[:-1])
        ]
        suspects = []
        for k, j, allowed in _suspects(correlations):
            test = mean_test(change * targets[k * len(LEADS) + j], rows.dates, horizon)
            # Partly a matter of size, and partly of being sure that it is not chance.
            if abs(test.mean) - allowed > critical * test.standard_error:
                suspects.append(
                    (
                        horizon if (k, j) == (2, _REACH) else LEADS[j] + (k < 2),
                        abs(test.mean),
                        _SERIES[k],
                        LEADS[j],
                    )
                )
        if len(unfinished) > 2:
            suspects += _copy_of_unfinished_label(unfinished, change[sampled], horizon)
        if suspects:
            delay, (size, kind, lead) = max(suspects)[0], max(suspect[1:] for suspect in suspects)
            side = "later" if lead > 0 else "earlier, which has not ended"
            row = f"the row {counted(abs(lead), 'date')} {side}" if lead else "its own row"
            result.fail(
                f"Column {name!r} moves with {_WORDS[kind]} on {row} (rank correlation "
                f"{size:.2f}), more closely than prediction can explain. This is statistical "
                f"evidence, not proof. Delay it by {counted(delay, 'more date')}.",
                column=name,
                series=kind,
                lead=lead,
                correlation=size,
                suggested_delay=delay,
            )
    result.notes += [
        f"{name!r} does not hold numbers, and was not screened."
        for name in names
        if name not in numeric
    ]
    if screened:
        result.covered = (
            f"The changes of {counted(screened, 'column')} were compared with the label from "
            f"{_REACH} dates before to {_REACH} after, on {len(y):,} rows. This is statistical "
            "evidence only."
        )
    result.profile = pl.DataFrame(
        profile,
        {"column": pl.String, "series": pl.String, "lead": pl.Int64, "correlation": pl.Float64},
        orient="row",
    )
    return result


def _copy_of_unfinished_label(
    changes: np.ndarray, own: np.ndarray, horizon: int
) -> list[tuple[int, float, str, int]]:
    """`changes` has the label's change 0 to `horizon` dates ago. Only the last has ended."""
    products = changes * own
    both = ~np.isnan(products)
    if both.sum(axis=1).min() < _FEWEST_ROWS:
        return []
    norms = np.nansum(both * changes**2, axis=1) * np.nansum(both * own**2, axis=1)
    sizes = np.abs(np.nansum(products, axis=1)) / np.sqrt(norms + 1e-300)
    age = 1 + int(sizes[1:-1].argmax())
    # A slow label's changes all look alike, so the match must be far closer than that last one.
    if sizes[age] > max(_SAME_AS_LABEL, (2 + sizes[-1]) / 3):
        return [(horizon - age, float(sizes[age]), "change", -age)]
    return []


def _suspects(correlations: np.ndarray) -> list[tuple[int, int, float]]:
    """The series and leads whose correlation is too large, with the size that would be honest."""
    suspects = []
    for k, kind in enumerate(_SERIES):
        # The label's change on a feature's own row still involves a label that is over.
        first = _REACH + (kind == "change")
        if kind == "change" and abs(correlations[k, _REACH]) > _SAME_AS_LABEL:
            suspects.append((k, _REACH, 0.71))
        for j in range(first, len(LEADS) - 1):
            signed = correlations[k] * np.sign(correlations[k, j])
            past = max(abs(signed[_REACH]) if kind == "change" else signed[:_REACH].max(), 0.0)
            # A stationary predictor's change echoes, with the opposite sign, on a neighbouring
            # label.
            echo = max(-signed[j - 1], -signed[j + 1], 0.0)
            if signed[j] > max(past, echo) + _MARGIN:
                suspects.append((k, j, max(past, echo)))
            elif kind == "change" and signed[j] > max(_OUTRIGHT_CHANGE, 0.9 * past) and j == first:
                suspects.append((k, j, _OUTRIGHT_CHANGE - _MARGIN))
            elif (
                signed[j] > max(_OUTRIGHT, past + _MARGIN)
                and signed[j] > -signed[j - 1] - _MARGIN
                and kind != "change"
            ):
                suspects.append((k, j, max(past, _OUTRIGHT - _MARGIN)))
    return suspects
