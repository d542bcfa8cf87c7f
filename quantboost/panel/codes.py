"""Numbers that vendors write in place of a missing value, such as -99.99."""

from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.wording import counted

_NINES = (99.9, 99.99, 999.0, 999.9, 999.99, 9999.0, 9999.99, 99999.0, 999999.0)
_CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
_LARGE_NINES = tuple(code for code in _NINES if code >= 999)
_NEGATIVE_CODES = (*_CRSP_CODES, *(-code for code in _NINES))
# The last is Kenneth French's, after a division by 100.
_NEVER_A_RETURN = (*(-code for code in _NINES if code > 99.9), -0.9999)
_DIGITS = 4  # single precision holds -99.99 only so far
_NEARLY_ALL = -0.99  # as a simple return
_FAR_OUT = 2  # a code lies this many times further from zero than any true value


def may_be_code(written: Any, simple: Any) -> Any:
    """Which returns need a closer look. `written` and `simple` are arrays or series of them."""
    return (written <= max(_CRSP_CODES)) | (written >= min(_LARGE_NINES)) | (simple <= _NEARLY_ALL)


def require_no_codes(entity: pl.Series, written: pl.Series, simple: pl.Series, what: str) -> None:
    """Refuse returns among which a code for a missing value would be traded.

    Args:
        entity: Each row's.
        written: The returns as the file has them.
        simple: The same as simple returns, in fractions.
        what: How the message names them.
    """
    is_extreme = may_be_code(written, simple)
    if not is_extreme.any():
        return
    rounded = written.cast(pl.Float64).round(_DIGITS)
    rows = pl.DataFrame({"entity": entity, "value": rounded, "simple": simple})
    rows = rows.drop_nulls().with_columns(is_last=pl.col("entity").is_last_distinct())
    rows = rows.filter(is_extreme.filter(simple.is_not_null()))
    if len(codes := _codes_among(rows)):
        counts = codes.value_counts(sort=True, name="count").rows()
        found = ", ".join(f"{code:g} in {counted(count, 'row')}" for code, count in counts)
        spelled = ", ".join(f"{code:g}" for code, _ in counts)
        raise InputError(
            f"{what} holds {found}. That is no real return, but a code for a missing one. Read the "
            f"file with missing = [{spelled}], or leave those cells empty."
        )


def _codes_among(extreme: pl.DataFrame) -> pl.Series:
    value = pl.col("value")
    is_usual = value.is_in(_NEGATIVE_CODES)
    is_repeated = pl.len().over("value") > 1
    # Among many returns in percent, a few true ones may be -66. As codes they outnumber the rest.
    stands_out = is_usual.sum() > (value < 0).sum() / 2
    is_impossible = pl.col("simple") <= -1
    goes_on = ~pl.col("is_last")  # on an asset's last row, -55% is a common estimate
    is_code = pl.any_horizontal(
        is_usual & stands_out & (is_impossible | (is_repeated & goes_on)),
        value.is_in(_NEVER_A_RETURN),
        value.is_in(_LARGE_NINES) & is_repeated,
        # An asset cannot lose everything again and again.
        _is_its_usual_loss() & (pl.len().over("entity", "value") > 1),
    )
    return extreme.filter(is_code)["value"]


def _is_its_usual_loss() -> pl.Expr:
    """Returns in percent that were taken for fractions are also impossible, but they vary."""
    is_ruin = pl.col("simple") <= _NEARLY_ALL
    return is_ruin & (pl.len().over("value") > is_ruin.sum() / 2)


def outlying_code(values: pl.Series) -> float | None:
    """The usual code for a missing value that some `values` repeat, far from all their others."""
    lowest = values.min()
    if not isinstance(lowest, int | float) or round(lowest, _DIGITS) not in _NEGATIVE_CODES:
        return None
    others = values.filter(values > lowest)
    is_repeated = values.count() - len(others) > 1
    is_far_out = len(others) and (others > lowest / _FAR_OUT).all()
    return round(lowest, _DIGITS) if is_repeated and is_far_out else None
