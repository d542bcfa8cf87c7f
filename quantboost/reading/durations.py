"""Durations as users write them, such as 30m, 1d or 3mo."""

import re

import polars as pl

from quantboost.errors import InputError

_DURATION = re.compile(r"(\d+(ns|us|ms|s|mo|m|h|d|w|q|y))+")


def check_duration(duration: str, what: str) -> str:
    """Return a `duration` if it is well spelled. The message otherwise names it as `what`."""
    if not _DURATION.fullmatch(duration):
        raise InputError(
            f"{what}: {duration!r} is not a duration. Write it like '30m', '4h', '1d', '2w', "
            "'3mo', '1q' or '1y'."
        )
    return duration


def reject_minutes(times: pl.Series, duration: str) -> None:
    """Refuse a `duration` such as 3m for `times` that are dates, where 3mo must have been meant."""
    if times.dtype == pl.Date and re.fullmatch(r"\d+m", duration):
        raise InputError(
            f"{duration!r} means minutes, but these are dates. Months are '{duration}o'."
        )
