"""Single quarters, from figures that were filed for the year to date."""

import datetime as dt
import itertools
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

# From the first day to the last. Retailers often have three of 12 weeks, and one of 16 or 17.
_QUARTER_DAYS = range(80, 119)
_LONGEST_YEAR_DAYS = 380
# Some filers start a period on the day that ended the one before.
SLACK = dt.timedelta(days=3)
_DAY = dt.timedelta(days=1)


class Fact(NamedTuple):
    """A figure for the days from `start` to `end`, as it was `filed`."""

    start: dt.date
    end: dt.date
    filed: dt.date
    value: float

    @property
    def days(self) -> int:
        """From its start to its end."""
        return (self.end - self.start).days


class _Parts(NamedTuple):
    whole: Fact
    earlier: Fact  # all of it but its last quarter

    def quarter(self, filed: dt.date) -> Fact:
        value = self.whole.value - self.earlier.value
        return Fact(self.earlier.end + _DAY, self.whole.end, filed, value)

    def both_differ_from(self, other: _Parts) -> bool:
        return self.whole.value != other.whole.value and self.earlier.value != other.earlier.value


Known = Mapping[tuple[dt.date, dt.date], Fact]  # the latest filing for each start and end


def quarters(facts: list[Fact], may_derive: bool) -> list[Fact]:
    """The quarters among some `facts`, and if it `may_derive` them, those that they imply.

    A quarter is a longer period less the part before it, and is known once both are. It is worked
    out again only once both have been restated. A 10-K often recasts a year and not its first nine
    months, and their difference would then put the whole change into the fourth quarter.
    """
    found = [fact for fact in facts if fact.days in _QUARTER_DAYS]
    if not may_derive:
        return found
    known: dict[tuple[dt.date, dt.date], Fact] = {}
    given_on: dict[dt.date, dt.date] = {}  # by its end: when a quarter was last filed as such
    footings: dict[dt.date, _Parts] = {}  # by its end: the parts as they stood beside its figure
    by_date = attrgetter("filed")
    for filed, filing in itertools.groupby(sorted(facts, key=by_date), by_date):
        for fact in filing:
            known[fact.start, fact.end] = fact
            if fact.days in _QUARTER_DAYS:
                given_on[fact.end] = filed
        for parts in _implied(known):
            end = parts.whole.end
            if end in footings and given_on.get(end) != filed:
                if parts.both_differ_from(footings[end]):
                    found.append(parts.quarter(filed))
                    footings[end] = parts
                continue
            if end not in given_on:
                found.append(parts.quarter(filed))
            footings[end] = parts
    return found


def _implied(known: Known) -> Iterator[_Parts]:
    """For each end, the shortest period whose last quarter can be worked out."""
    lengths = range(_QUARTER_DAYS.stop, _LONGEST_YEAR_DAYS + 1)
    longer = [fact for fact in known.values() if fact.days in lengths]
    done = set()
    for whole in sorted(longer, key=attrgetter("days")):
        if whole.end not in done and (earlier := _all_but_last_quarter(whole, known)):
            done.add(whole.end)
            yield _Parts(whole, earlier)


def _all_but_last_quarter(whole: Fact, known: Known) -> Fact | None:
    """The earlier part of a `whole`, as one figure or as the sum of adjoining ones."""
    inside = [
        fact for fact in known.values() if fact.end < whole.end and fact.days >= _QUARTER_DAYS.start
    ]
    so_far = whole._replace(end=whole.start - _DAY, value=0.0)
    while (whole.end - so_far.end - _DAY).days not in _QUARTER_DAYS:
        adjoining = [fact for fact in inside if abs(fact.start - so_far.end - _DAY) <= SLACK]
        if not adjoining:
            return None
        longest = max(adjoining, key=attrgetter("end", "filed"))
        so_far = so_far._replace(end=longest.end, value=so_far.value + longest.value)
    return so_far
