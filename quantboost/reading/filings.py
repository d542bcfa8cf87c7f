"""SEC company facts, as EDGAR's companyfacts interface gives them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.paths import naming

# The shortest and longest of each. Fiscal periods vary, as many are counted in whole weeks.
_PERIOD_DAYS = {"quarter": (80, 100), "year": (350, 380)}
_SCHEMA = {
    "entity": pl.String,
    "time": pl.String,
    "known_at": pl.String,
    "concept": pl.String,
    "unit": pl.String,
    "start": pl.String,
    "form": pl.String,
    "value": pl.Float64,
}


def read_company_facts(
    path: str | Path,
    concept: str | None = None,
    period: str | None = None,
    unit: str | None = None,
    entity: str | None = None,
) -> pl.DataFrame:
    """Read a company's facts, each known from its filing date.

    Args:
        path: A JSON file from EDGAR's companyfacts interface.
        concept: The one to keep, such as "NetIncomeLoss". By default, all.
        period: "quarter" or "year", for a concept that is a flow. Income, for one, is reported
            over periods of several lengths.
        unit: The one to keep, for a concept that comes in several.
        entity: A name to use in place of the company's CIK.

    Returns:
        Rows of entity, time and known_at. With a `concept` they have a column of that name, ready
        for a feature store. Without one they have concept, unit, start, form and value.
    """
    with naming(Path(path)):
        try:
            company = json.loads(Path(path).read_bytes())
            rows = list(_fact_rows(company, entity or str(company["cik"])))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"It is not a file of SEC company facts ({error!r}).") from error
        frame = pl.DataFrame(rows, _SCHEMA, orient="row")
        frame = frame.with_columns(pl.col("time", "known_at", "start").str.to_date("%Y-%m-%d"))
        if concept is None:
            return frame
        return _one_concept(frame, concept, period, unit)


def _fact_rows(company: Any, entity: str) -> Iterator[tuple[Any, ...]]:
    """Each fact's fields, in the order of `_SCHEMA`."""
    for taxonomy in company["facts"].values():
        for concept, details in taxonomy.items():
            for unit, facts in details["units"].items():
                for fact in facts:
                    yield (
                        entity,
                        fact["end"],
                        fact["filed"],
                        concept,
                        unit,
                        fact.get("start"),
                        fact.get("form"),
                        fact["val"],
                    )


def _one_concept(
    frame: pl.DataFrame, concept: str, period: str | None, unit: str | None
) -> pl.DataFrame:
    facts = frame.filter(pl.col("concept") == concept)
    if facts.is_empty():
        remedy = suggest(concept, frame["concept"].unique())
        raise InputError(f"It has no concept {concept!r}. {remedy}")

    units = sorted(facts["unit"].unique())
    needs_unit = bool(unit) or len(units) > 1
    if needs_unit and unit not in units:
        raise InputError(f"{concept} comes in {' and '.join(units)}. Set `unit` to one of them.")
    facts = facts.filter(pl.col("unit") == (unit or units[0]))

    is_flow = facts["start"].count() > 0  # a balance has only an end
    if is_flow:
        if period not in _PERIOD_DAYS:
            raise InputError(
                f"{concept} covers periods of several lengths. Set `period` to 'quarter' or 'year'."
            )
        days = (pl.col("time") - pl.col("start")).dt.total_days()
        facts = facts.filter(days.is_between(*_PERIOD_DAYS[period]))

    facts = facts.select("entity", "time", "known_at", pl.col("value").alias(concept))
    return facts.unique().sort("time", "known_at")
