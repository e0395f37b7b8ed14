"""The limits that Linux's control groups put on this process, as containers and Slurm set them.

A group is bound by its own limits and by those of every group above it.
"""

import math
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

PROCESS = Path("/proc/self")


@cache
def memory_limit(process: Path = PROCESS) -> float:
    """In bytes, or infinite."""
    files = ("memory.max", "memory.limit_in_bytes")  # of versions 2 and 1
    folders = _folders(process, "memory")
    return min(
        (n for at in folders for name in files for n in _numbers(at / name)), default=math.inf
    )


@cache
def cpu_limit(process: Path = PROCESS) -> float:
    """The quota of processor time, in cores, or infinite."""
    cores = math.inf
    for at in _folders(process, "cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [number for name in files for number in _numbers(at / name)]:
            case [quota, period]:
                cores = min(cores, quota / period)
    return cores


def _folders(process: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of its ancestors, as far up as they are mounted."""
    groups = {}
    for line in _text(process / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in _text(process / "mountinfo").splitlines():
        fields = line.split()
        system, options = fields[fields.index("-") + 1], fields[-1].split(",")
        if system in groups and (system == "cgroup2" or controller in options):
            root, mounted = map(_unescaped, fields[3:5])
            own = groups[system]
            below = own.relative_to(root) if own.is_relative_to(root) else Path()
            yield from (mounted / folder for folder in (below, *below.parents))


def _unescaped(field: str) -> Path:
    return Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field))


def _numbers(path: Path) -> list[int]:
    """Those in a file. No limit is written as max or -1."""
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
