"""Splits and dividends as vendors write them, in one form."""

import re

import polars as pl

from quantboost.errors import InputError
from quantboost.reading.frames import KEYS, describe_row, entity_text
from quantboost.reading.names import by_key, first_named, name_key
from quantboost.reading.values import RATIO

AMOUNTS = ("split", "dividend", "price")

# What the name of a column, or of a row's kind of action, may stand for.
_MEANINGS = {
    "split": re.compile(r"(stock_?)?splits?(_?(ratio|factor|coefficient))?|ratio"),
    "dividend": re.compile(
        r"((cash|ex|special|regular)[-_]?)?dividends?(_?(amount|cash|per_share))?"
        r"|div_?cash|divamt|cash_amount|capital_gains?"
    ),
    "price": re.compile("price"),
}
_NEW_AND_OLD_SHARES = (("split_to", "split_from"), ("numerator", "denominator"))
_KIND_NAMES = ("action", "type", "event")
_VALUE_NAMES = ("value", "amount")

Amounts = dict[str, list[pl.Series]]  # the columns that give each of the AMOUNTS


def standard_actions(actions: pl.DataFrame) -> pl.DataFrame:
    """A table of `actions` as entity, time and the `AMOUNTS`, with one row for an entity and time.

    Dividends of one date add up. Other columns of text or dates are remarks.
    """
    actions = actions.with_columns(entity_text(actions["entity"]))
    given = _with_shares_as_splits(_with_column_per_kind(actions))
    found = _amounts_by_meaning(given.drop(KEYS))
    _require_all_given(actions, found)
    amounts = given.select(*KEYS, **_combined(found))
    is_action = amounts.select(pl.any_horizontal(pl.col(AMOUNTS).is_not_null())).to_series()
    amounts = amounts.filter(is_action)

    # Rows that no remark tells apart may be one payment, listed twice.
    _refuse(amounts.filter(actions.filter(is_action).is_duplicated()), "is listed twice. Keep one.")
    _refuse(amounts.filter(pl.col("split") < 0), "has a negative split. Two-for-one is 2.")
    _refuse(amounts.filter(pl.col("dividend") < 0), "has a negative dividend. Correct it.")
    for name in ("split", "price"):
        has_two = pl.col(name).count().over(KEYS) > 1
        _refuse(amounts.filter(has_two), f"has more than one {name}. Keep one.")
    return amounts.group_by(KEYS, maintain_order=True).agg(
        pl.col("split", "price").drop_nulls().first(), pl.col("dividend").sum()
    )


def _refuse(rows: pl.DataFrame, complaint: str) -> None:
    if len(rows):
        example = describe_row(rows.select(KEYS).row(0, named=True))
        raise InputError(f"The action for {example} {complaint}")


def _meaning(name: str | None) -> str | None:
    key = name_key(name)
    return next((amount for amount, names in _MEANINGS.items() if names.fullmatch(key)), None)


def _require_all_given(actions: pl.DataFrame, found: Amounts) -> None:
    """Refuse a row that lacks the amount that it announces, or whose dividends may overlap."""
    if kind := first_named(actions.columns, _KIND_NAMES):
        meanings = pl.Series(list(map(_meaning, actions[kind].cast(pl.String))), dtype=pl.String)
        for name, columns in found.items():
            is_given = pl.any_horizontal(False, *(each.is_not_null() for each in columns))
            _refuse(actions.filter(meanings == name, ~is_given), f"is a {name} with no amount.")
    parts = [each for each in found["dividend"] if "special" not in name_key(each.name)]
    overlap = pl.sum_horizontal(0, *((each != 0).cast(pl.Int32) for each in parts)) > 1
    _refuse(
        actions.filter(overlap),
        f"has more than one of {[each.name for each in parts]}, and one may include another, as "
        "Yahoo's dividends do capital gains. Keep the total, and list the others in `text`.",
    )


def _with_column_per_kind(actions: pl.DataFrame) -> pl.DataFrame:
    """Turn rows such as "dividend, 0.5" and "split, 2" into a column of each."""
    kind = first_named(actions.columns, _KIND_NAMES)
    value = first_named(actions.columns, _VALUE_NAMES)
    if kind is None or value is None:
        return actions
    kinds = actions[kind].cast(pl.String)
    for name in kinds.unique(maintain_order=True):
        if not _meaning(name):
            raise InputError(
                f"Column {kind!r} holds {name!r}, which is neither a split nor a dividend. Write "
                "it as one, or remove those rows."
            )
    columns = [pl.when(kinds == name).then(value).alias(name) for name in kinds.unique()]
    # A column of that name may be there already, so the new ones go beside it.
    beside = actions.select(columns).rename(lambda name: f"{name} ")
    return actions.drop(kind, value).hstack(beside)


def _with_shares_as_splits(actions: pl.DataFrame) -> pl.DataFrame:
    named = by_key(actions.columns)
    for pair in _NEW_AND_OLD_SHARES:
        if all(key in named for key in pair):
            new, old = (_numbers(actions[named[key]]) for key in pair)
            ratio = (new / old).fill_nan(None)
            is_partial = (new.is_null() != old.is_null()) | ratio.is_infinite()
            _refuse(actions.filter(is_partial), f"needs both {new.name} and {old.name}.")
            return actions.drop(new.name, old.name).with_columns(split=ratio)
    return actions


def _amounts_by_meaning(given: pl.DataFrame) -> Amounts:
    found: Amounts = {amount: [] for amount in AMOUNTS}
    for column in given:
        if meaning := _meaning(column.name):
            found[meaning].append(_numbers(column))
        elif column.dtype.is_numeric() and column.count() and name_key(column.name) != "note":
            raise InputError(
                f"Column {column.name!r} holds numbers, but is none of {', '.join(AMOUNTS)}. Give "
                "it one of those names, or list it in `text` if it is only a remark."
            )
    if not any(found.values()):
        raise InputError(f"It needs a split, a dividend or a price, but has only {given.columns}.")
    return found


def _combined(found: Amounts) -> dict[str, pl.Expr]:
    nothing = pl.lit(None, pl.Float64)
    split = pl.coalesce(*(column.replace([0, 1], None) for column in found["split"]), nothing)
    dividend = pl.sum_horizontal(*found["dividend"], nothing).replace(0, None)
    return {"split": split, "dividend": dividend, "price": pl.coalesce(*found["price"], nothing)}


def _numbers(column: pl.Series) -> pl.Series:
    """A `column` as floats. Text may hold ratios of new shares to old, such as 3:2."""
    if column.dtype.is_numeric():
        numbers = column.cast(pl.Float64).fill_nan(None)
        is_bad = numbers.is_infinite()
    else:
        text = column.cast(pl.String).str.strip_chars().replace("", None)
        new, old = text.str.extract_groups(RATIO).struct.unnest().cast(pl.Float64, strict=False)
        numbers = text.cast(pl.Float64, strict=False).fill_null(new / old)
        is_bad = text.is_not_null() & ~numbers.is_finite().fill_null(False)
    if is_bad.any():
        raise InputError(
            f"In column {column.name!r}, {column.filter(is_bad)[0]!r} is neither a number nor a "
            "ratio such as 3:2. Correct it."
        )
    return numbers
