"""The settings that say how to read a file."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from quantboost.reading.names import TIME_NAMES
from quantboost.spec import Spec


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _as_character(separator: Any) -> Any:
    """A tab is hard to type, and a shell passes \\t on as two characters."""
    return "\t" if separator in ("tab", r"\t") else separator


Codes = Annotated[list[str | float], BeforeValidator(_as_list)]
Columns = Annotated[list[str], BeforeValidator(_as_list)]
Separator = Annotated[str, Field(pattern=r'^[^"\r\n]$'), BeforeValidator(_as_character)]


class ReadOptions(Spec):
    """How to read a file. `read_table`, the command line and a study's tables all take these."""

    time_names: ClassVar[tuple[str, ...]] = TIME_NAMES  # looked for if `time` is unset
    finds_entity: ClassVar[bool] = False  # whether a usual name will do if `entity` is unset
    has_ratios: ClassVar[bool] = False  # whether a cell such as 3:2 or 5% keeps its column as text

    time: str | None = Field(None, description="The column of dates, in any letter case.")
    entity: str | None = Field(None, description="The column of identifiers, in any letter case.")
    date_format: str | None = Field(None, description="Like '%d/%m/%Y', or excel, unix or number.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    missing: Codes = Field([], description="Further codes for a missing value.")
    text: Columns = Field([], description="Columns to keep as text.")

    wide: str | None = Field(
        None, description="With a column per entity or per date: a name for the values."
    )
    pivot: str | None = Field(None, description="A column whose values are to become columns.")
    pivot_values: str | None = Field(None, description="The column that fills them.")
    entity_row: int | None = Field(
        None, ge=1, le=2, description="Which row of a double header holds the entities."
    )

    encoding: str = Field("utf-8", description="Any that Python knows, such as cp1252 or utf-16.")
    separator: Separator | None = Field(None, description="The character between cells.")
    sheet: int | str | None = Field(
        None, description="A workbook's sheet, by name or counted from 0."
    )
    table: int | None = Field(None, description="Which of a file's tables, counted from 1.")
    skip_rows: int | None = Field(None, ge=0, description="How many lines are above the header.")
    skip_after_header: int = Field(0, ge=0, description="Rows to leave out under the header.")
    skip_footer: int = Field(0, ge=0, description="Rows to leave out at the end.")
    names: list[str] = Field([], description="The columns' names, for a file without a header.")

    @field_validator("wide")
    @classmethod
    def _is_free(cls, name: str | None) -> str | None:
        if name in ("", "entity", "time", "date"):
            raise ValueError(f"it is a name for the values, such as 'close', and not {name!r}.")
        return name

    @property
    def keeps_percent(self) -> bool:
        """Whether 1.5% is read as 1.5, because the numbers are declared to be in percent."""
        return False

    @property
    def codes(self) -> list[str]:
        """Those of `missing`, as a file would spell them."""
        spelled = (
            code if isinstance(code, str) else str(code).removesuffix(".0") for code in self.missing
        )
        return list(dict.fromkeys(spelled))
