"""The figures that a case is held to. Each gives (goal, measured, met); met is None if it cannot be told."""

from dataclasses import dataclass
from typing import Any

from bench.speed.model import OURS, Case
from bench.speed.tables import format_seconds, speedup
from gpuclust.backends.memory import format_size

Outcomes = dict[str, dict[str, Any]]  # by contender
Verdict = tuple[str, str, bool | None]


@dataclass(frozen=True)
class Within:
    seconds: float

    def judge(self, outcomes: Outcomes, earlier: dict[str, Outcomes]) -> Verdict:
        seconds = outcomes[OURS]["seconds"]
        return f"at most {format_seconds(self.seconds)}", format_seconds(seconds), seconds <= self.seconds


@dataclass(frozen=True)
class Faster:
    """Than the fastest of the case's peers."""

    times: float

    def judge(self, outcomes: Outcomes, earlier: dict[str, Outcomes]) -> Verdict:
        peers = {name: outcome for name, outcome in outcomes.items() if name != OURS}
        goal = f"at least {self.times:g}× {'the faster of ' * (len(peers) > 1)}{' and '.join(peers) or 'its peers'}"
        ratios = {name: ratio for name, outcome in peers.items() if (ratio := speedup(outcomes[OURS], outcome))}
        if not ratios:
            return goal, "no peer ran", None
        name, (ratio, text) = min(ratios.items(), key=lambda item: item[1])
        if ratio < self.times:
            return goal, f"{text} {name}", False if "seconds" in peers[name] else None
        return goal, f"{text} {name}", True if len(ratios) == len(peers) else None


@dataclass(frozen=True)
class Memory:
    most_bytes: float
    beyond_input: bool = False

    def judge(self, outcomes: Outcomes, earlier: dict[str, Outcomes]) -> Verdict:
        used = outcomes[OURS]["added_bytes" if self.beyond_input else "peak_bytes"]
        goal = f"under {format_size(self.most_bytes)}{' beyond the input' * self.beyond_input}"
        return (goal, "not measured", None) if used is None else (goal, format_size(used), used < self.most_bytes)


@dataclass(frozen=True)
class Relative:
    """At most `times` as long as gpuclust took on an earlier case, and `seconds` more."""

    case: Case
    called: str
    times: float = 1
    seconds: float = 0

    def judge(self, outcomes: Outcomes, earlier: dict[str, Outcomes]) -> Verdict:
        margin = f"{format_seconds(self.seconds)} beyond" if self.seconds else f"{self.times:g}×"
        goal, ours = f"at most {margin} {self.called}", outcomes[OURS]["seconds"]
        if not (other := earlier.get(self.case.name, {}).get(OURS, {}).get("seconds")):
            return goal, f"{self.called} was not timed", None
        measured = format_seconds(ours - other) if self.seconds else f"{ours / other:.2f}×"
        return goal, measured, ours <= self.times * other + self.seconds


def judge(case: Case, outcomes: Outcomes, earlier: dict[str, Outcomes]) -> list[dict[str, Any]]:
    """A time counts only if the result passed its check."""
    ours = outcomes[OURS]
    if "seconds" not in ours:
        missed = "cap_seconds" in ours or ours["status"].startswith("failed")
        return (
            [{"goal": "a time", "measured": ours["status"], "met": False if missed else None}] if case.targets else []
        )
    verdicts = (target.judge(outcomes, earlier) for target in case.targets)
    return [{"goal": goal, "measured": measured, "met": ours["passed"] and met} for goal, measured, met in verdicts]
