"""When a walk-forward study refits, and on which dates."""

from typing import NamedTuple

import polars as pl

from quantboost.errors import InputError
from quantboost.panel.calendar import period_starts, position_before
from quantboost.study.inputs import reaches
from quantboost.study.spec import WalkForwardPlan
from quantboost.wording import counted


class Window(NamedTuple):
    """Positions in the calendar."""

    oldest: int  # the first date to train on
    refit: int  # the first date to forecast
    stop: int  # the first date that the next refit forecasts


def plan_windows(
    plan: WalkForwardPlan, calendar: pl.Series, labelled: pl.Series, wait: int, zone: str | None
) -> list[Window]:
    """The study's refits, each of which has something to train on.

    Args:
        plan: The study's [walk_forward].
        calendar: The panel's dates.
        labelled: The dates on which some row has a label.
        wait: The dates from a decision until its label is known.
        zone: Where bare dates are, if they meet zoned times.
    """
    positions = calendar.search_sorted(labelled).to_numpy()
    tested = reaches(calendar, plan.first_test, zone, "walk_forward.first_test").arg_true()
    if tested.is_empty() or not (positions >= tested[0]).any():
        seal = "" if plan.sealed_from is None else " Data from sealed_from on is left out."
        raise InputError(
            f"walk_forward.first_test: no label is left to test on from {plan.first_test}. The "
            f"data runs from {calendar[0]} to {calendar[-1]}, and a label needs "
            f"{counted(wait, 'more date')}. Choose an earlier date, or a shorter horizon.{seal}"
        )
    refits = period_starts(calendar, plan.refit_every, tested[0]).tolist()
    windows = []
    for refit, stop in zip(refits, [*refits[1:], len(calendar)], strict=True):
        oldest = position_before(calendar, refit, plan.window) if plan.window else 0
        if not ((positions >= oldest) & (positions + wait <= refit)).any():
            raise InputError(
                "walk_forward.first_test: no rows are left to train on at the refit of "
                f"{calendar[refit]}. Its window has {refit - oldest:,} dates, and a label is "
                f"known {counted(wait, 'date')} after its decision. Choose a later first_test, a "
                "longer window or a shorter horizon."
            )
        windows.append(Window(oldest, refit, stop))
    return windows
