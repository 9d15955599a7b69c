"""The memory and cores that this process may use: the machine's, within any cgroup or Slurm limit."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

_OWN_GROUPS, _GROUPS_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = (("memory.max", "memory.current"), ("memory.limit_in_bytes", "memory.usage_in_bytes"))  # v2, v1
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])
_RECLAIMABLE = ("active_file", "inactive_file")  # cached files count as used, but give way


def free_memory() -> int:
    """Bytes that this process may still take."""
    rooms = [psutil.virtual_memory().available]
    for folder, limit, usage in _memory_limits():
        with suppress(OSError, ValueError):
            stats = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            cached = sum(int(stats.get(f"total_{name}", stats.get(name, 0))) for name in _RECLAIMABLE)
            limit -= max(int((folder / usage).read_text()) - cached, 0)
        rooms.append(limit)
    # Not every Slurm site enforces its limits through cgroups. Others watch the job, and kill it.
    if megabytes := _setting("SLURM_MEM_PER_NODE") or _setting("SLURM_MEM_PER_CPU") * _setting("SLURM_CPUS_ON_NODE"):
        held = psutil.Process().memory_info()
        rooms.append((megabytes << 20) - held.rss + getattr(held, "shared", 0))
    return max(min(rooms), 0)


def usable_cores() -> int:
    """The cores that this process may run on, or fewer under a limit or OMP_NUM_THREADS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, core_limit(), _setting("OMP_NUM_THREADS") or cores))


def core_limit() -> float:
    """The cores' worth of time that a cgroup or Slurm allows; infinity without either."""
    return min(_core_quota(), _setting("SLURM_CPUS_PER_TASK") or _setting("SLURM_CPUS_ON_NODE") or math.inf)


def _setting(name: str) -> int:
    value = os.environ.get(name, "").partition(",")[0].strip()
    return int(value) if value.isdecimal() else 0


@cache
def _memory_limits() -> list[tuple[Path, int, str]]:
    """(folder, bytes, the file that tells its use) of each cgroup that allows less than the machine has."""
    return [
        (folder, limit, usage)
        for folder in _group_folders("memory")
        for name, usage in _MEMORY_FILES
        for limit in _numbers(folder / name)
        if limit < psutil.virtual_memory().total
    ]


@cache
def _core_quota() -> float:
    quotas = (_numbers(*map(folder.joinpath, names)) for folder in _group_folders("cpu") for names in _QUOTA_FILES)
    return min((math.ceil(quota[0] / quota[1]) for quota in quotas if len(quota) == 2), default=math.inf)


def _group_folders(controller: str) -> list[Path]:
    """Those of this process's cgroup and of all above it. A container sees only the topmost."""
    folders = []
    with suppress(OSError):
        for line in _OWN_GROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                folders += [_GROUPS_ROOT / controllers / part for part in (group, *group.parents)]
    return folders


def _numbers(*files: Path) -> list[int]:
    """The whole numbers in these files. No limit is written "max" or -1."""
    with suppress(OSError):
        return [int(word) for file in files for word in file.read_text().split() if word.isdecimal()]
    return []
