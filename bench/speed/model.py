"""What is timed: a case is one work on one input, and gpuclust and its peers contend on it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

OURS = "gpuclust"


@dataclass(frozen=True)
class Case:
    work: str
    kind: str = ""
    n: int = 0
    d: int = 0
    options: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] | None = None  # None for all of the work's
    targets: tuple[Any, ...] = ()
    from_host: bool = False  # on a GPU, the input still starts on the host
    group: str = ""  # for choosing several cases by one word

    @property
    def name(self) -> str:
        size = " × ".join(f"{length:,}" for length in (self.n, self.d) if length)
        options = [f"{option}={value}" for option, value in self.options.items()]
        return ", ".join(
            filter(None, [self.work, f"{self.kind} {size}".strip(), *options, "from the host" * self.from_host])
        )


@dataclass(frozen=True)
class Settings:
    backend: str
    cap_seconds: float  # a longer run is stopped
    repeat_seconds: float  # runs are repeated until they add up to this
    data: Path | None = None
    embeddings: Path | None = None


@dataclass(frozen=True)
class Task:
    """The input of a case, made anew from the same seed for each contender."""

    case: Case
    input: Any
    truth: Any = None  # the planted groups, on the host
    given: Any = None  # what else every contender is told: a radius, or the first centres


@dataclass(frozen=True)
class Check:
    passed: bool
    finding: str


# Does what should not be timed, such as imports, and returns the call to time.
Prepare = Callable[[Task], Callable[[], Any]]


@dataclass(frozen=True)
class Peer:
    name: str
    needs: str  # a module, or a program
    prepare: Prepare
    on_gpu: bool = False
    check: Callable[[Task, Any], Check] | None = None  # if it does other work than gpuclust, as a yardstick


@dataclass(frozen=True)
class Work:
    make: Callable[[Case, Settings, Path], Task]  # the path is an empty scratch folder
    prepare: Callable[[Task, str], Callable[[], Any]]  # gpuclust's, given the backend
    check: Callable[[Task, Any], Check]
    peers: tuple[Peer, ...] = ()
    steps: int = 1  # times are divided by this
    is_command: bool = False
    warms_up: bool = True


class Unavailable(Exception):
    """The case cannot run here, for the reason given."""
