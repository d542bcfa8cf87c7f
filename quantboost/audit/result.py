"""What every audit returns."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass
class AuditResult:
    check: str
    covered: str  # what was checked; empty if nothing was
    evidence: list[dict[str, Any]] = field(
        default_factory=list
    )  # each failure: a message and its facts
    unchecked: list[str] = field(default_factory=list)  # what could not be checked, and why
    notes: list[str] = field(default_factory=list)  # worth knowing, but no look-ahead

    @property
    def verdict(self) -> str:
        return (
            "fail"
            if self.evidence
            else "pass"
            if self.covered and not self.unchecked
            else "inconclusive"
        )

    @property
    def flagged(self) -> list[str]:
        return list(dict.fromkeys(item["column"] for item in self.evidence if "column" in item))

    def fail(self, message: str, **facts: Any) -> None:
        self.evidence.append({"message": message, **facts})

    def as_record(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "flagged": self.flagged, **asdict(self)}

    def __str__(self) -> str:
        lines = [item["message"] for item in self.evidence] + [
            f"Not checked: {gap}" for gap in self.unchecked
        ]
        return "\n  ".join([f"{self.check}: {self.verdict}. {self.covered}", *lines, *self.notes])


def overall(results: Iterable[AuditResult]) -> str:
    verdicts = {result.verdict for result in results}
    return "fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
