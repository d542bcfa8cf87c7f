"""SEC company facts, as EDGAR's companyfacts interface gives them."""

import json
from pathlib import Path

import polars as pl

from quantboost.errors import InputError, suggest
from quantboost.reading.tables import naming

_PERIOD_DAYS = {"quarter": (80, 100), "year": (350, 380)}
_SCHEMA = {
    **dict.fromkeys(("entity", "time", "known_at", "concept", "unit", "start", "form"), pl.String),
    "value": pl.Float64,
}


def read_company_facts(
    path: str | Path,
    concept: str | None = None,
    period: str | None = None,
    unit: str | None = None,
    entity: str | None = None,
) -> pl.DataFrame:
    """Every fact, or one `concept` ready for a feature store, each known from its filing date.

    A flow such as income is reported for several lengths of `period`: choose "quarter" or "year".
    `entity` replaces the company's CIK.
    """
    with naming(Path(path)):
        try:
            company = json.loads(Path(path).read_bytes())
            name = entity or str(company["cik"])
            rows = [
                (
                    name,
                    fact["end"],
                    fact["filed"],
                    tag,
                    measure,
                    fact.get("start"),
                    fact.get("form"),
                    fact["val"],
                )
                for taxonomy in company["facts"].values()
                for tag, details in taxonomy.items()
                for measure, facts in details["units"].items()
                for fact in facts
            ]
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"It is not a file of SEC company facts ({error!r}).") from error
        frame = pl.DataFrame(rows, _SCHEMA, orient="row")
        frame = frame.with_columns(pl.col("time", "known_at", "start").str.to_date("%Y-%m-%d"))
        return frame if concept is None else _one_concept(frame, concept, period, unit)


def _one_concept(
    frame: pl.DataFrame, concept: str, period: str | None, unit: str | None
) -> pl.DataFrame:
    facts = frame.filter(pl.col("concept") == concept)
    if facts.is_empty():
        raise InputError(
            f"It has no concept {concept!r}. {suggest(concept, frame['concept'].unique())}"
        )
    units = sorted(facts["unit"].unique())
    if unit not in units and (unit or len(units) > 1):
        raise InputError(f"{concept} comes in {' and '.join(units)}. Set `unit` to one of them.")
    facts = facts.filter(pl.col("unit") == (unit or units[0]))
    if facts["start"].count():
        if period not in _PERIOD_DAYS:
            raise InputError(
                f"{concept} covers periods of several lengths. Set `period` to 'quarter' or 'year'."
            )
        facts = facts.filter(
            (pl.col("time") - pl.col("start")).dt.total_days().is_between(*_PERIOD_DAYS[period])
        )
    return (
        facts.select("entity", "time", "known_at", pl.col("value").alias(concept))
        .unique()
        .sort("time", "known_at")
    )
