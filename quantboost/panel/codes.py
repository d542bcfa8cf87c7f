"""Numbers that vendors write in place of a missing value, such as -99.99."""

from typing import Any

import polars as pl

from quantboost.errors import InputError
from quantboost.wording import counted

_NINES = (99.9, 99.99, 999.0, 999.9, 999.99, 9999.0, 9999.99, 99999.0, 999999.0)
_CRSP_CODES = (-44.0, -55.0, -66.0, -77.0, -88.0, -99.0)
_LARGE_NINES = tuple(code for code in _NINES if code >= 999)
_NEGATIVE_CODES = (*_CRSP_CODES, *(-code for code in _NINES))
_NEVER_A_RETURN = tuple(-code for code in _NINES if code > 99.9)
_FRENCH_AS_FRACTION = -0.9999  # Kenneth French's code, after a division by 100
_OFTEN = 3  # times
_REBOUND = 10  # as a simple return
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
    rows = rows.drop_nulls().with_columns(following=pl.col("simple").shift(-1).over("entity"))
    rows = rows.filter(is_extreme.filter(simple.is_not_null()))
    if len(codes := _codes_among(rows)):
        counts = codes.value_counts(sort=True, name="count").rows()
        found = ", ".join(f"{code:g} in {counted(count, 'row')}" for code, count in counts)
        spelled = ", ".join(f"{code:g}" for code, _ in counts)
        raise InputError(
            f"{what} holds {found}, as a vendor's code for a missing return would be. Read the "
            f"file with missing = [{spelled}], or leave those cells empty. If such a return is "
            "true, change its last digit."
        )


def _codes_among(extreme: pl.DataFrame) -> pl.Series:
    value = pl.col("value")
    n_alike = pl.len().over("value")
    is_usual = value.is_in(_NEGATIVE_CODES)
    # Among many returns in percent, a few true ones may be -66. As codes they outnumber the rest.
    stands_out = is_usual.sum() > (value < 0).sum() / 2
    is_impossible = pl.col("simple") <= -1
    # On an asset's last row a large loss may be true, and -55% is a common estimate.
    goes_on = pl.col("following").is_not_null()
    # So may one that is made good at once, by a penny stock that bounces between two prices.
    is_lasting = (pl.col("following") < _REBOUND).fill_null(True)
    is_ruin = (pl.col("simple") <= _NEARLY_ALL) & is_lasting
    is_code = pl.any_horizontal(
        value.is_in(_NEVER_A_RETURN),
        value.is_in(_LARGE_NINES) & (n_alike > 1),
        is_usual & stands_out & (is_impossible | (goes_on & is_lasting & (n_alike >= _OFTEN))),
        is_usual & is_ruin & goes_on & (n_alike >= _OFTEN),
        (value == _FRENCH_AS_FRACTION) & is_ruin & goes_on,
        # An asset cannot lose everything again and again.
        is_ruin & _is_the_usual_ruin() & (pl.len().over("entity", "value") > 1),
    )
    return extreme.filter(is_code)["value"]


def _is_the_usual_ruin() -> pl.Expr:
    """Returns in percent that were taken for fractions are also impossible, but they vary."""
    return pl.len().over("value") > (pl.col("simple") <= _NEARLY_ALL).sum() / 2


def outlying_code(values: pl.Series) -> float | None:
    """The usual code for a missing value that some `values` repeat, far from all their others."""
    lowest = values.min()
    if not isinstance(lowest, int | float) or round(lowest, _DIGITS) not in _NEGATIVE_CODES:
        return None
    others = values.filter(values > lowest)
    is_repeated = values.count() - len(others) > 1
    is_far_out = len(others) and (others > lowest / _FAR_OUT).all()
    return round(lowest, _DIGITS) if is_repeated and is_far_out else None
