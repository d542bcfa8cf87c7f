"""Reading what a study names."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import ActionsError, InputError, UniverseError, at_place
from quantboost.panel.checks import Finding, unmatched_entities
from quantboost.panel.clock import instants
from quantboost.panel.panel import Panel
from quantboost.panel.quotes import with_unsigned_price
from quantboost.panel.samples import US_STOCKS_NOTE, us_stocks
from quantboost.reading.dates import parse_other_times
from quantboost.reading.entities import match_entities, require_alike
from quantboost.reading.frame_times import with_times
from quantboost.reading.frames import KEYS, to_polars
from quantboost.reading.names import find_column, name_key
from quantboost.reading.one_file import read_frame
from quantboost.reading.tables import read
from quantboost.study.spec import Source, Study, Universe

_SECTIONS_AT_FAULT: dict[type, str] = {ActionsError: "actions", UniverseError: "universe"}


@dataclass(frozen=True)
class Inputs:
    """A study's tables as they were read, and the folder that its paths start from."""

    data: pl.DataFrame
    actions: pl.DataFrame | None
    spells: pl.DataFrame | None
    notes: list[str]
    folder: Path
    findings: list[Finding]

    def panel(self, study: Study) -> Panel:
        """The market, with its columns meaning what the `study` declares."""
        with naming_table(study):
            return Panel.build(self.data, study.data, self.actions, self.spells)


@contextmanager
def naming_table(study: Study) -> Iterator[None]:
    """Put the path of the `study`'s table that is at fault before any complaint in the block."""
    try:
        yield
    except InputError as error:
        section = _SECTIONS_AT_FAULT.get(type(error), "data")
        raise type(error)(f"{getattr(study, section).path or section}: {error}") from error


def reaches(times: pl.Series, moment: int | dt.date, zone: str | None, setting: str) -> pl.Series:
    """Which `times` are on or after a `moment`. A bare date counts from its beginning.

    `zone` says where bare dates are, and `setting` names the moment in messages.
    """
    if isinstance(times.dtype, pl.Datetime) and type(moment) is dt.date:
        if zone and times.dtype.time_zone:
            times = times.dt.convert_time_zone(zone)
        return times.dt.date() >= moment
    start = pl.Series(setting, [moment])
    return instants(times, start, zone) >= instants(start, times, zone)[0]


def load_inputs(study: Study, folder: Path, data_folder: str | Path | None, unseal: bool) -> Inputs:
    """Read the tables that a study names.

    Args:
        study: The study.
        folder: What its paths start from.
        data_folder: A folder to look in first.
        unseal: Keep the data of its sealed period.
    """
    notes: list[str] = []

    def load(source: Any, section: str) -> pl.DataFrame:
        if source.frame is not None:
            frame = to_polars(source.frame, f"{section}.frame")
            with at_place(f"{section}.frame"):
                frame = read_frame(frame, source).frame
            return with_times(frame, f"{section}.frame")
        if source.path is None:
            raise InputError(f"{section}.path is missing. Add it.")
        path = _locate(source, section, folder, data_folder)
        frame, passed_over, unread = read(path, source)
        notes.extend([*(f"{path.name}: {note}" for note in passed_over), *unread])
        return frame

    data = us_stocks() if study.data.sample else load(study.data, "data")
    notes += [US_STOCKS_NOTE] if study.data.sample else []
    if "time" not in data:
        raise InputError(
            f"data.time is missing. Name the column of dates, out of {data.columns[:20]}."
        )
    if (sealed := study.walk_forward.sealed_from) is not None and not unseal:
        data = data.filter(
            ~reaches(data["time"], sealed, study.data.zone, "walk_forward.sealed_from")
        )
    with naming_table(study):  # the audits read these prices too, not only the panel
        data = with_unsigned_price(data, study.data)
    findings = []
    spells = None
    if study.universe:
        spells = _dated_spells(load(study.universe, "universe"), study.universe)
        findings += _unmatched(data, spells, "The universe", "The others are never used.")
    actions = None
    if study.actions:
        actions = _with_remarks(load(study.actions, "actions"), study.actions)
        findings += _unmatched(actions, data, "Of those with actions, the data", "")
    return Inputs(data, actions, spells, notes, folder, findings)


def _with_remarks(actions: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Columns that are declared as `text` are remarks, whatever their names."""
    declared = set(map(name_key, source.text)) - set(KEYS)
    return actions.rename(lambda name: f"remark: {name}" if name_key(name) in declared else name)


def _dated_spells(spells: pl.DataFrame, universe: Universe) -> pl.DataFrame:
    if "entity" not in spells:
        raise InputError(
            f"universe.entity is missing. Name the column of identifiers, out of {spells.columns}."
        )
    columns = []
    for name in ("start", "end"):
        column = spells[find_column(getattr(universe, name), spells.columns, f"universe.{name}")]
        with at_place(universe.path or "universe"):
            columns.append(parse_other_times(column, universe.date_format).alias(name))
    return spells.with_columns(columns)


def _unmatched(rows: pl.DataFrame, others: pl.DataFrame, other: str, effect: str) -> list[Finding]:
    """The entities of one table that the other lacks. A mere slip of spelling is an error."""
    if "entity" not in rows or "entity" not in others:
        return []
    match = match_entities(rows["entity"], others["entity"])
    require_alike(match, other)
    return unmatched_entities(match, f"{match.summary(other)} {effect}".strip())


def _locate(source: Source, section: str, folder: Path, data_folder: str | Path | None) -> Path:
    places = [
        Path(base) / (source.path or "") for base in (data_folder, folder) if base is not None
    ]
    for place in places:
        if place.exists():
            return place
    remedy = (
        f"It is published by {source.published}. Pass its folder as --data."
        if source.published
        else "Paths start from the study file's folder."
    )
    raise InputError(f"{section}.path: {places[0]} does not exist. {remedy}")
