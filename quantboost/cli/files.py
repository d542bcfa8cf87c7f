"""The commands that read users' files."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.cli.terminal import say, show_table
from quantboost.errors import InputError
from quantboost.panel.checks import check_table
from quantboost.panel.columns import MarketColumns
from quantboost.reading.dates import parse_other_times
from quantboost.reading.names import find_column, first_named, is_identifier, name_key
from quantboost.reading.options import ReadOptions
from quantboost.reading.tables import read

_PRICE_NAMES = ("adj_close", "adjusted_close", "close", "close/last", "closing_price", "price")
_MOST_COLUMNS = 40


def _read_options(given: dict[str, Any]) -> ReadOptions:
    options = {
        name: value
        for name, value in given.items()
        if name in ReadOptions.model_fields and value not in (None, (), [])
    }
    if "names" in options:
        options["names"] = [name.strip() for name in options["names"].split(",")]
    return ReadOptions.checked(options, "The options")


def _likely_price(frame: pl.DataFrame) -> str | None:
    return first_named(frame.select(pl.selectors.float()).columns, _PRICE_NAMES)


def _identifiers(frame: pl.DataFrame) -> list[str]:
    return [each.name for each in frame if is_identifier(each.name) and each.dtype == pl.String]


def inspect_file(file: Path, given: dict[str, Any], price: str | None) -> None:
    """Print how a `file` is read with the options `given`, and check its `price` column."""
    frame, notes, unread = read(file, _read_options(given))
    columns = [
        (
            column.name,
            column.dtype,
            f"{column.null_count():,}",
            *((None, None) if column.dtype.is_nested() else (column.min(), column.max())),
        )
        for column in frame.get_columns()[:_MOST_COLUMNS]
    ]
    show_table(
        f"{len(frame):,} rows and {frame.width:,} columns",
        ["column", "type", "missing", "lowest", "highest"],
        columns,
    )
    for note in (*notes, *unread):
        say(note)
    if "time" not in frame or "known_at" in frame:
        say("The checks need one row per date and entity. Name the column of dates with --time.")
        return
    names = frame.select(pl.selectors.string() & pl.selectors.matches("(?i)^name$")).columns
    if "entity" not in frame and (choices := _identifiers(frame) or names):
        say(f"Checking with {choices[0]!r} as the entity; --entity sets another.")
        frame = frame.rename({choices[0]: "entity"}).drop_nulls("entity")
    price = find_column(price, frame.columns, "--price") if price else _likely_price(frame)
    if price and not frame[price].dtype.is_numeric():
        raise InputError(f"--price: column {price!r} holds {frame[price].dtype}, not numbers.")
    say(
        f"Checking {price!r} as the price; --price sets another."
        if price
        else "No prices were checked; --price names them."
    )
    findings = [
        finding.as_record(15)
        for finding in check_table(frame, MarketColumns.checked({"price": price}, "--price"))
    ]
    for finding in findings:
        say(f"\n{finding['check'].capitalize()} ({finding['count']:,}). {finding['message']}")
        for example in finding["examples"][: 0 if finding["check"] == "survivors only" else None]:
            say(f"  {example}")
    if not findings:
        say("The checks found nothing.")


def ingest_file(file: Path, store: Path, given: dict[str, Any]) -> None:
    """Add a `file` to the feature `store` in that folder, with the options `given`."""
    from quantboost.reading.filings import read_company_facts
    from quantboost.reading.vintages import read_vintages
    from quantboost.store.features import FeatureStore

    options, delay = _read_options(given), given["delay"]
    if file.suffix.lower() == ".json":
        if not given["concept"]:
            raise InputError(
                "Company facts are stored one concept to a table. Name it with --concept."
            )
        frame = read_company_facts(
            file, given["concept"], given["period"], given["unit"], options.entity
        )
    elif given["release"]:
        frame = read_vintages(file, given["release"], **options.model_dump())
    else:
        frame, notes, unread = read(file, options)
        for note in (*notes, *unread):
            say(note)
        if given["known_at"] or "known_at" in map(name_key, frame.columns):
            column = find_column(given["known_at"] or "known_at", frame.columns, "--known-at")
            frame = frame.drop(column).with_columns(
                known_at=parse_other_times(frame[column], options.date_format)
            )
    name = (
        given["name"]
        or given["concept"]
        or re.sub(r"[^A-Za-z0-9_-]", "_", file.name.partition(".")[0])
    )
    if "entity" not in frame and (choices := _identifiers(frame)):
        raise InputError(
            f"Without --entity, the rows would apply to every entity. Pass --entity {choices[0]!r}."
        )
    version = FeatureStore(store, given["zone"]).write(
        name, frame, int(delay) if delay and delay.isdigit() else delay, given["period"]
    )
    if (
        "known_at" in frame
        and frame["known_at"].dtype == frame["time"].dtype
        and (early := (frame["known_at"] < frame["time"]).sum())
    ):
        say(
            f"{early:,} rows are known before their period ends, which is right only for forecasts."
        )
    say(f"Table {name!r} in {store} holds these {len(frame):,} rows, at version {version}.")
