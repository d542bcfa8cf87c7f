"""SEC company facts, as EDGAR's companyfacts interface gives them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.names import COVERS_FROM
from quantboost.reading.paths import naming
from quantboost.reading.quarters import Fact, quarters

_YEAR_DAYS = (350, 380)  # many fiscal years are counted in whole weeks
_CURRENCY = re.compile(r"[A-Z]{3}")
# Amounts of money that do not add up over the quarters.
_NO_FLOW = re.compile(r"Average|Maximum|Minimum|PerShare")
_NOT_FACTS = (ValueError, KeyError, TypeError, AttributeError, pl.exceptions.PolarsError)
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
        period: "quarter" or "year", for a concept that is a flow, such as income. A quarter's
            amount of money that was filed only within a longer period is derived from it.
        unit: The one to keep, for a concept that comes in several.
        entity: A name to use in place of the company's CIK, which has no leading zeros.

    Returns:
        Rows of entity, time and known_at. With a `concept` they have a column of that name, ready
        for a feature store, and a flow has its period's first day in covers_from. Without one they
        have concept, unit, start, form and value.
    """
    with naming(Path(path)):
        try:
            company = json.loads(Path(path).read_bytes())
            rows = list(_fact_rows(company, entity or str(int(company["cik"]))))
            frame = pl.DataFrame(rows, _SCHEMA, orient="row")
            frame = frame.with_columns(pl.col("time", "known_at", "start").str.to_date("%Y-%m-%d"))
        except _NOT_FACTS as error:
            raise InputError(f"It is not a file of SEC company facts ({error!r}).") from error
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
    facts = facts.unique(["start", "time", "known_at"], keep="last", maintain_order=True)

    columns = [pl.col("entity", "time", "known_at"), pl.col("value").alias(concept)]
    if facts["start"].count():  # a flow; a balance has only an end
        facts = _of_length(facts.drop_nulls("start"), concept, period)
        columns.append(pl.col("start").alias(COVERS_FROM))
    # A company may give one period two starts, a day apart.
    facts = facts.unique(["time", "known_at"], keep="last", maintain_order=True)
    return facts.select(columns).sort("time", "known_at")


def _of_length(facts: pl.DataFrame, concept: str, period: str | None) -> pl.DataFrame:
    if period == "year":
        return facts.filter(
            (pl.col("time") - pl.col("start")).dt.total_days().is_between(*_YEAR_DAYS)
        )
    if period != "quarter":
        raise InputError(
            f"{concept} covers periods of several lengths. Set `period` to 'quarter' or 'year'."
        )
    # A split or a new issue would make nonsense of a difference of figures per share.
    adds_up = _CURRENCY.fullmatch(facts["unit"][0]) and not _NO_FLOW.search(concept)
    columns = facts.select("start", "time", "known_at", "value")
    found = quarters([Fact(*row) for row in columns.rows()], may_derive=bool(adds_up))
    frame = pl.DataFrame(list(map(tuple, found)), columns.schema, orient="row")
    return frame.with_columns(entity=pl.lit(facts["entity"][0]))
