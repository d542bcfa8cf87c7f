"""The settings that say how to read a file."""

from typing import Literal

from pydantic import Field

from quantboost.spec import Spec


class ReadOptions(Spec):
    """How to read a file. `read_table`, the command line and a study's tables all take these."""

    time: str | None = Field(None, description="The column of dates, in any letter case.")
    entity: str | None = Field(None, description="The column of identifiers, in any letter case.")
    date_format: str | None = Field(None, description="Like '%d/%m/%Y', or excel, unix or number.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    wide: str | None = Field(None, description="With a column per entity: a name for the values.")
    missing: list[str] = Field([], description="Further spellings of a missing number.")
    text: list[str] = Field([], description="Columns to keep as text.")
    encoding: str = Field("utf-8", description="Any that Python knows, such as cp1252 or utf-16.")
    sheet: int | str = Field(0, description="A workbook's sheet, by name or counted from 0.")
    table: int | None = Field(None, description="Which of a file's tables, counted from 1.")

    @property
    def keeps_percent(self) -> bool:
        """Whether 1.5% is read as 1.5, because the numbers are declared to be in percent."""
        return False
