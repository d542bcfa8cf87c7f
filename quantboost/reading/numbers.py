"""Numbers as market data spells them: 1,234.5 or 1.234,5, $12, (3), 4.5%, 6.7M."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from quantboost.errors import InputError

# In lower case.
MISSING = (
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", ".", "..", "-", "--", "–", "—"),
    *("#n/a", "#n/a n/a", "#n/a field not applicable", "#n/a invalid security"),
)
_PARTS = (
    r"^(?P<open>\()?"  # accountants put a negative number in brackets
    r"(?P<sign>[-+−])?\s?(?:US)?[$€£¥₹]?\s?(?P<late_sign>[-−])?"  # -$3 or $-3
    r"(?P<digits>[0-9][0-9.,\s'’]*?|[.,][0-9]+)"
    r"(?P<exponent>[eE][-+]?[0-9]+)?"
    r"\s?(?P<unit>[kKmMbBT%]|bn)?"
    r"\s?[$€£¥₹]?(?P<last_sign>-)?\)?$"
)
# A unit becomes an exponent in the text, as multiplying afterwards would round twice.
_EXPONENTS = {"k": "e3", "m": "e6", "b": "e9", "bn": "e9", "t": "e12", "%": "e-2"}
# Nobody writes a number as 000042, as 7203.T or as 12345E10, but codes for assets look so.
_ONLY_A_CODE = r"^(0[0-9]+|[0-9]+\.[A-Za-z]+|[0-9]{3,}[eE][0-9]+)$"
_LONG_CODE = r"^[0-9]{17,}$"  # a float would lose its last digits
_LEAST_LONG_CODE = 1e16
# A point that does not have exactly three digits after it cannot separate thousands.
_PLAINLY_DECIMAL_POINT = r"\.([0-9]{1,2}$|[0-9]{4})"
_SAMPLE_SIZE = 1000


def _grammar(decimal: str, thousands: str) -> str:
    """The pattern of digits with these marks. Spaces and apostrophes may also group them."""
    grouped = rf"[1-9][0-9]{{0,2}}([{thousands}\s'’][0-9]{{3}})+"
    in_lakhs = rf"[1-9][0-9]?([{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"  # 12,34,567
    return rf"^([0-9]*|{grouped}|{in_lakhs})({decimal}[0-9]*)?$"


_GRAMMARS = {
    ".": _grammar(decimal=r"\.", thousands=","),
    ",": _grammar(decimal=",", thousands="."),
}


def _split(text: pl.Series) -> pl.DataFrame:
    return text.str.extract_groups(_PARTS).struct.unnest()


def _respelled(decimal: str, keep_percent: bool) -> pl.Expr:
    """A number's `_PARTS` put together as a float is written, such as -1234.5e3."""
    has_minus = pl.col("sign").is_in(["-", "−"])
    is_negative = (
        pl.any_horizontal(pl.col("open", "late_sign", "last_sign").is_not_null()) | has_minus
    )
    exponents = dict(_EXPONENTS)
    if keep_percent:
        exponents["%"] = ""
    return pl.concat_str(
        pl.when(is_negative).then(pl.lit("-")).otherwise(pl.lit("")),
        pl.col("digits").str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", "."),
        pl.col("exponent").fill_null(""),
        pl.col("unit").str.to_lowercase().replace(exponents).fill_null(""),
    )


def without_codes(values: pl.Series, missing: Sequence[str]) -> pl.Series:
    """Some numeric `values` with null for those in `missing`, however these are spelled."""
    if not missing:
        return values
    codes = pl.Series(missing).str.replace(",", ".").cast(pl.Float64, strict=False).drop_nulls()
    # In single precision -99.99 is another number, and stays so when it is widened again.
    codes = pl.concat([codes, codes.cast(pl.Float32).cast(pl.Float64)])
    is_code = values.cast(pl.Float64).is_in(codes.implode())
    return pl.select(pl.when(~is_code).then(values)).to_series()


class NumberColumn:
    """A column of text that may hold numbers.

    Args:
        text: The cells.
        missing: Numbers that stand for a missing one.

    Attributes:
        text: The cells, with the missing ones null.
        plain: The cells cast to floats, and null where that fails.
        is_plain: Whether it never fails, which spares most columns the slow patterns.
    """

    def __init__(self, text: pl.Series, missing: Sequence[str]) -> None:
        self.name = text.name
        self.plain = text.cast(pl.Float64, strict=False)
        not_plain = text.filter(self.plain.is_null()).drop_nulls().unique()
        is_missing = not_plain.str.to_lowercase().is_in(MISSING)
        if is_missing.any():
            text = text.replace(not_plain.filter(is_missing), None)
        self._missing = missing
        self._not_plain = not_plain.filter(~is_missing)
        self.text = text
        self.is_plain = self._not_plain.is_empty()

    @cached_property
    def parts(self) -> pl.DataFrame:
        """Each cell's sign, digits, unit and so on."""
        return _split(self.text)

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the cells are numbers, and none is plainly a code."""
        whole = self.text.filter(self.plain == self.plain.floor())
        if pl.concat([whole, self._not_plain]).str.contains(_ONLY_A_CODE).any():
            return False
        if self.is_plain:
            is_long = len(whole) and (self.plain >= _LEAST_LONG_CODE).all()
            return not (is_long and self.text.str.contains(_LONG_CODE).all())
        others = self._not_plain.filter(~self._not_plain.str.contains(_PARTS))
        return self.text.is_in(others.implode()).sum() <= self.text.count() / 2

    def possible_decimals(self) -> set[str]:
        """The decimal marks under which the most values make sense."""
        if not self.is_plain:
            counts = _count_valid(self.parts["digits"])
        else:
            if self.text.head(_SAMPLE_SIZE).str.contains(_PLAINLY_DECIMAL_POINT).any():
                return {"."}
            with_point = self.text.filter(self.text.str.contains(".", literal=True))
            counts = _count_valid(with_point.str.strip_chars_start("+-"))
            if counts[","] < len(with_point):  # some point cannot separate thousands
                return {"."}
        most = max(counts.values())
        return {mark for mark, count in counts.items() if count == most}

    def parse(self, decimals: set[str], semicolons: bool, keep_percent: bool) -> pl.Series:
        """The column as floats. A cell that is no number, or could be two, is an error.

        Args:
            decimals: The marks still possible, given this column and the rest of the file.
            semicolons: Whether semicolons separated the file's cells, so that a point may well
                separate thousands.
            keep_percent: Read 1.5% as 1.5, rather than 0.015.
        """
        decimal = self._choose_decimal(decimals, semicolons)
        if self.is_plain and decimal == ".":
            return without_codes(self.plain.fill_nan(None), self._missing)
        parts = self.parts
        is_valid = pl.col("digits").str.contains(_GRAMMARS[decimal])
        respelled = pl.when(is_valid).then(_respelled(decimal, keep_percent))
        values = parts.select(respelled.cast(pl.Float64, strict=False)).to_series()

        is_nan = self.plain.is_nan().fill_null(False)
        self._reject(
            values.is_null() & self.text.is_not_null() & ~is_nan,
            f"is not a number with the decimal mark {decimal!r}. Correct it, list it in `missing`, "
            "set `decimal`, or list the column in `text`",
        )
        values = without_codes(values, self._missing)
        is_percent = parts["unit"].eq_missing("%")
        if is_percent.any():
            self._reject(
                ~is_percent & (values != 0),  # zero is the same with or without
                "has no % sign, though others do. Add it or remove theirs",
            )
        return values.alias(self.name)

    def _choose_decimal(self, decimals: set[str], semicolons: bool) -> str:
        if len(decimals) == 1:
            return next(iter(decimals))
        doubtful_marks = "[.,]" if semicolons else ","
        unsure = self.text.filter(self.text.str.contains(doubtful_marks))
        if len(unsure):
            raise InputError(
                f"In column {self.name!r}, the mark in {unsure[0]!r} could be a decimal mark "
                "or separate thousands. Set decimal to '.' or ','."
            )
        return "."

    def _reject(self, bad: pl.Series, complaint: str) -> None:
        if bad.any():
            row = bad.arg_true()[0]
            raise InputError(
                f"In column {self.name!r}, {self.text[row]!r} (data row {row + 1:,}) {complaint}."
            )


def _count_valid(digits: pl.Series) -> dict[str, int]:
    """How many values make sense under each decimal mark."""
    return {mark: int(digits.str.contains(grammar).sum()) for mark, grammar in _GRAMMARS.items()}
