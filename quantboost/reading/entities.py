"""Entities that one table has and another lacks, perhaps only by their spelling."""

from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.wording import counted, listed

# AAPL.US, AAPL US Equity, 600000.SH and SH600000 are one asset as AAPL and 600000 are.
_EXCHANGE = r"([ .:][a-z]{1,4})?( equity)?$"
_EXCHANGE_BEFORE_DIGITS = r"^[a-z]{2}\.?(\d{4,})$"


class EntityMatch(NamedTuple):
    """How the entities of one table are found in another."""

    n_entities: int
    # Those not found, as "entity". "near" has any that the other table spells much the same, and
    # "is_sure" says that only letter case, leading zeros or a mark set the two apart.
    unmatched: pl.DataFrame

    @property
    def near_misses(self) -> pl.DataFrame:
        """The unmatched entities that the other table seems to spell otherwise."""
        return self.unmatched.drop_nulls("near")

    def summary(self, other: str) -> str:
        """The share that is found in the `other` table, and any near misses."""
        n_matched = self.n_entities - len(self.unmatched)
        percent = 100 * n_matched // max(self.n_entities, 1)  # rounded down, so 100 means all
        text = f"{other} has {n_matched:,} of the {self.n_entities:,} entities ({percent}%)."
        near = self.near_misses
        if near.is_empty():
            return text
        pairs = [f"{own!r} as {theirs!r}" for own, theirs in near.select("entity", "near").rows()]
        return (
            f"{text} It seems to spell {counted(len(near), 'other')} differently, in letter case, "
            f"leading zeros, marks or exchange: {listed(pairs)}. Spell them alike."
        )


def match_entities(own: pl.Series, others: pl.Series) -> EntityMatch:
    """Look for one's `own` entities among some `others`. Both are text, and may repeat."""
    own = own.unique().drop_nulls().sort()
    others = others.unique().drop_nulls().sort()
    lacking = own.filter(~own.is_in(others.implode())).to_frame("entity")
    spare = others.filter(~others.is_in(own.implode())).to_frame("near")

    def alike(own_key: pl.Expr, other_key: pl.Expr) -> pl.Series:
        keyed = spare.with_columns(key=other_key).unique("key", keep="first")
        asked = lacking.with_columns(key=own_key)
        return asked.join(keyed, "key", "left", maintain_order="left")["near"]

    entity = pl.col("entity")
    near = pl.col("near")
    sure = alike(_plain(entity), _plain(near))
    # BRK.A and BRK.B are not alike: only one side may lose an ending, unless both are numbers.
    guesses = [alike(_plain(entity), _bare(near)), alike(_bare(entity), _plain(near))]
    number = pl.when(_bare(entity).str.contains(r"^\d+$")).then(_bare(entity))
    guesses += [alike(number, _bare(near)), alike(_unmarked(entity), _unmarked(near))]
    unmatched = lacking.with_columns(near=pl.coalesce(sure, *guesses), is_sure=sure.is_not_null())
    return EntityMatch(len(own), unmatched)


def require_alike(match: EntityMatch, other: str) -> None:
    """Refuse a `match` with an `other` table that a mere slip of spelling has spoilt."""
    none_found = len(match.unmatched) == match.n_entities and len(match.near_misses)
    if none_found or match.unmatched["is_sure"].any():
        raise InputError(match.summary(other))


def second_spellings(frame: pl.DataFrame) -> list[str]:
    """A sentence, if some entity of a `frame` seems to go by two spellings on different dates.

    Two that share a date are different assets, such as a share BCPC and a preferred share BCpC.
    """
    names = frame.select(pl.col("entity").unique()).with_columns(key=_unmarked(pl.col("entity")))
    alike = names.filter(pl.col("key").is_duplicated())
    if alike.is_empty():
        return []
    groups = frame.select("entity", "time").unique().join(alike, "entity").group_by("key")
    found = groups.agg(pl.col("entity").unique().sort(), meet=pl.col("time").is_duplicated().any())
    split = found.filter(~pl.col("meet")).sort("key")["entity"]
    if split.is_empty():
        return []
    pairs = listed([" and ".join(map(repr, spellings)) for spellings in split])
    return [f"These entities never share a date, and may be one under two spellings: {pairs}."]


def _plain(name: pl.Expr) -> pl.Expr:
    """Without letter case, leading zeros or a float's ending, and with one mark for all."""
    text = name.str.normalize("NFKC").str.to_lowercase().str.strip_chars()
    text = text.str.replace(r"^(\d+)\.0$", "$1")
    return text.str.replace(r"^0+(\d)", "$1").str.replace_all(r"[-./_ ]+", ".")


def _bare(name: pl.Expr) -> pl.Expr:
    text = name.str.to_lowercase().str.replace(_EXCHANGE, "")
    return _plain(text.str.replace(_EXCHANGE_BEFORE_DIGITS, "$1"))


def _unmarked(name: pl.Expr) -> pl.Expr:
    return _plain(name).str.replace_all(".", "", literal=True)
