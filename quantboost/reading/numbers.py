"""Numbers as market data spells them: 1,234.5 or 1.234,5, $12, (3), 4.5%, 6.7M."""

from collections.abc import Sequence

import polars as pl

from quantboost.errors import InputError

MISSING = ("na", "n/a", "nan", "null", "none", ".", "-", "--", "#n/a", "#n/a n/a", "<na>", "n.a.")
_PARTS = (
    r"^(?P<open>\()?(?P<sign>[-+−])?\s?(?:US)?[$€£¥]?\s?(?P<late_sign>[-−])?"
    r"(?P<digits>[0-9][0-9.,\s'’]*?|[.,][0-9]+)(?P<exponent>[eE][-+]?[0-9]+)?"
    r"\s?(?P<unit>[kKmMbBT%]|bn)?\s?[$€£¥]?\)?$"
)
_EXPONENTS = {"k": "e3", "m": "e6", "b": "e9", "bn": "e9", "t": "e12", "%": "e-2"}


def _grammar(decimal: str) -> str:
    point, group = (r"\.", r"[,\s'’]") if decimal == "." else (",", r"[.\s'’]")
    return rf"^([0-9]*|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+)({point}[0-9]*)?$"


class NumberColumn:
    """A column of text that may hold numbers."""

    def __init__(self, text: pl.Series, missing: Sequence[str]) -> None:
        self.name, self.plain = text.name, text.cast(pl.Float64, strict=False)
        odd = text.filter(self.plain.is_null()).drop_nulls().unique()
        absent = odd.filter(odd.str.to_lowercase().is_in(MISSING)).to_list() + list(missing)
        if absent:
            text = text.replace(absent, None)
            self.plain = text.cast(pl.Float64, strict=False)
        self.text = text
        self.is_plain = self.plain.null_count() == text.null_count()
        self.parts = (
            pl.DataFrame() if self.is_plain else text.str.extract_groups(_PARTS).struct.unnest()
        )

    @property
    def is_numeric(self) -> bool:
        if self.is_plain:  # but 000042 is a code
            whole = self.text.filter(self.plain == self.plain.floor())
            return not whole.str.contains(r"^0[0-9]+$").any()
        return 2 * self.parts["digits"].count() >= self.text.count()

    def possible_decimals(self) -> set[str]:
        """The decimal marks under which the most values make sense."""
        digits = self.text if self.is_plain else self.parts["digits"]
        if self.is_plain and digits.head(1000).str.contains(r"\.([0-9]{1,2}$|[0-9]{4})").any():
            return {"."}
        if self.is_plain:
            digits = digits.filter(digits.str.contains(".", literal=True)).str.strip_chars_start(
                "+-"
            )
        counts = {mark: digits.str.contains(_grammar(mark)).sum() for mark in ".,"}
        if self.is_plain and counts[","] < len(digits):
            return {"."}
        return {mark for mark, count in counts.items() if count == max(counts.values())}

    def parse(self, decimals: set[str], semicolons: bool, keep_percent: bool) -> pl.Series:
        """`decimals` holds the marks still possible, given this column and the rest of the file."""
        if len(decimals) > 1:
            unsure = self.text.filter(self.text.str.contains("[.,]" if semicolons else ","))
            if len(unsure):
                raise InputError(
                    f"In column {self.name!r}, the mark in {unsure[0]!r} could be a decimal mark "
                    "or separate thousands. Set decimal to '.' or ','."
                )
        decimal = max(decimals)
        if self.is_plain and decimal == ".":
            return self.plain.fill_nan(None)
        parts = (
            self.text.str.extract_groups(_PARTS).struct.unnest() if self.is_plain else self.parts
        )
        negative = pl.any_horizontal(pl.col("open", "late_sign").is_not_null()) | pl.col(
            "sign"
        ).is_in(["-", "−"])
        exponents = _EXPONENTS | ({"%": ""} if keep_percent else {})
        spelled = pl.concat_str(
            pl.when(negative).then(pl.lit("-")).otherwise(pl.lit("")),
            pl.col("digits").str.replace_all(f"[^0-9{decimal}]", "").str.replace(",", "."),
            pl.col("exponent").fill_null(""),
            pl.col("unit").str.to_lowercase().replace(exponents).fill_null(""),
        )
        valid = pl.col("digits").str.contains(_grammar(decimal))
        values = parts.select(
            pl.when(valid).then(spelled).cast(pl.Float64, strict=False)
        ).to_series()
        self._reject(
            values.is_null() & self.text.is_not_null() & ~self.plain.is_nan().fill_null(False),
            f"is not a number with the decimal mark {decimal!r}. Correct it, list it in `missing`, "
            "set `decimal`, or list the column in `text`",
        )
        if (percent := parts["unit"].eq_missing("%")).any():
            self._reject(
                ~percent & (values != 0), "has no % sign, though others do. Add it or remove theirs"
            )
        return values.alias(self.name)

    def _reject(self, bad: pl.Series, complaint: str) -> None:
        if bad.any():
            row = bad.arg_true()[0]
            raise InputError(
                f"In column {self.name!r}, {self.text[row]!r} (data row {row + 1:,}) {complaint}."
            )
