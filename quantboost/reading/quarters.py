"""Single quarters, from figures that were filed for the year to date."""

import datetime as dt
import itertools
from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import NamedTuple

# From the first day to the last. Retailers often have three of 12 weeks, and one of 16 or 17.
_QUARTER_DAYS = range(80, 120)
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


Known = Mapping[tuple[dt.date, dt.date], Fact]  # the latest filing for each start and end


def quarters(facts: list[Fact], may_derive: bool) -> list[Fact]:
    """The quarters among some `facts`, and if it `may_derive` them, those that they imply.

    A quarter is a longer period less the part before it. It is known once both are, and is worked
    out again when the longer one is restated. A restatement of the earlier part alone is left out,
    because the two would then be on different footings.
    """
    found = [fact for fact in facts if fact.days in _QUARTER_DAYS]
    if not may_derive:
        return found
    known: dict[tuple[dt.date, dt.date], Fact] = {}
    sources: dict[dt.date, Fact] = {}  # by a quarter's end: the longer period that last gave it
    by_date = attrgetter("filed")
    for filed, filing in itertools.groupby(sorted(facts, key=by_date), by_date):
        before = dict(known)
        known |= {(fact.start, fact.end): fact for fact in filing}
        for whole, quarter in _implied(known):
            if _is_news(whole, sources.get(whole.end), known, before):
                found.append(quarter._replace(filed=filed))
            sources[whole.end] = whole
    return found


def _is_news(whole: Fact, last_source: Fact | None, known: Known, before: Known) -> bool:
    """Whether the quarter that ends a `whole` has no figure yet, or one that is out of date."""
    own = [fact for fact in known.values() if fact.end == whole.end and fact.days in _QUARTER_DAYS]
    if any(fact.filed >= whole.filed for fact in own):
        return False
    if own:
        earlier = before.get((whole.start, whole.end))
        return earlier is not None and earlier.value != whole.value
    return last_source is None or last_source.value != whole.value


def _implied(known: Known) -> Iterator[tuple[Fact, Fact]]:
    """For each end, the shortest period whose last quarter can be worked out, and that quarter."""
    longer = [
        fact for fact in known.values() if _QUARTER_DAYS.stop <= fact.days <= _LONGEST_YEAR_DAYS
    ]
    done = set()
    for whole in sorted(longer, key=attrgetter("days")):
        if whole.end not in done and (earlier := _all_but_last_quarter(whole, known)):
            done.add(whole.end)
            rest = whole.value - earlier.value
            yield whole, whole._replace(start=earlier.end + _DAY, value=rest)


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
