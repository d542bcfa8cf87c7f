"""The panel's own columns, and the declaration of what a user's columns mean."""

from typing import Literal, Self

from pydantic import Field, model_validator

from quantboost.spec import Spec

# The leading dot keeps these apart from any file's columns.
DATE = "·date"  # the position of the row's time in the calendar
ROW = "·row"  # the position of the row in the source; null where it only fills a gap
LISTED = "·listed"  # the row has a price, and is not IDLE
IDLE = "·idle"  # its volume is zero, so any price that it shows is an old one
MEMBER = "·member"  # it is listed, in the universe, and not DELISTED
DELISTED = "·delisted"  # its RETURN includes a declared delisting return
RETURN = "·return"  # the simple return from the last price seen
LEVEL = "·level"  # RETURN, compounded
UNPAID = "·unpaid"  # the return shown since the last price, by rows that do not count as one
TURNOVER = "·volume"  # the traded volume, in money


class MarketColumns(Spec):
    """What a table's columns mean. Prices and returns are declared, never told apart by size."""

    price: str | None = Field(None, description="A column of prices.")
    price_time: Literal["open", "close"] | None = Field(
        None,
        description="When in the day the price is set. Unset: going by its name.",
    )
    negative_price: Literal["midpoint"] | None = Field(
        None, description="As in CRSP: a minus sign marks a midpoint of quotes, and 0 is no price."
    )
    adjustment: str | None = Field(
        None, description="A column. Prices are as traded, and times this they are adjusted."
    )
    as_traded: list[str] | None = Field(
        None, description="Columns of prices or volumes that later splits have not altered."
    )
    adjusted: list[str] | None = Field(
        None, description="Other columns that later splits have altered, as they have the price."
    )
    returns: str | None = Field(
        None, description="A column of returns, each ending at its row's date."
    )
    return_type: Literal["simple", "log"] = "simple"
    return_unit: Literal["fraction", "percent"] = "fraction"
    returns_ahead: bool = Field(False, description="Each return starts at its row's date instead.")
    volume: str | None = Field(None, description="A column of traded volume.")
    volume_unit: Literal["shares", "money"] = "shares"
    delisting_return: float | str | None = Field(
        None,
        description=(
            "A column that is filled on an asset's last row, and adds to that row's return. Or "
            "one fraction, which follows the last row of any asset whose data ends."
        ),
    )
    missing_delisting_return: float | None = Field(
        None, ge=-1, description="That fraction, for assets whose cell in the column is empty."
    )
    periods_per_year: float | None = Field(
        None, gt=0, description="How many dates make a year. Needed if times are plain numbers."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.price and self.returns:
            raise ValueError("give `price` or `returns`, not both.")
        for setting in ("adjustment", "negative_price"):
            if getattr(self, setting) and not self.price:
                raise ValueError(f"`{setting}` needs `price`.")
        if self.volume and self.volume_unit == "shares" and not self.price:
            raise ValueError("a volume in shares needs `price`. Or set volume_unit = 'money'.")
        if isinstance(self.delisting_return, float) and self.delisting_return < -1:
            raise ValueError("delisting_return is a fraction, and cannot be below -1.")
        return self

    @property
    def assumed_delisting_return(self) -> float | None:
        """The return after an asset's data ends, where no column gives one."""
        if isinstance(self.delisting_return, float):
            return self.delisting_return
        return self.missing_delisting_return
