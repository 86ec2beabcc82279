"""The CPU and memory limits that Linux control groups, and so containers, put on this process."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_PROCESS_DIRECTORY = Path("/proc/self")
# For cgroup v2 and v1: the limit's file, the usage's file, and the prefix of memory.stat's keys.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_CACHE_STATES = ("active", "inactive")


def get_cpu_quota() -> float:
    """Return the CPU time that this process may use, in cores. It is infinite without a quota."""
    quotas = [math.inf]
    for directory in _find_group_directories("cpu"):
        match _read_words(directory / "cpu.max") or (
            _read_words(directory / "cpu.cfs_quota_us")
            + _read_words(directory / "cpu.cfs_period_us")
        ):
            case [quota, period] if quota.isdigit():  # "max" and "-1" mean no quota
                quotas.append(int(quota) / int(period))
    return min(quotas)


def get_memory_headroom() -> float:
    """Return the bytes that this process can allocate before a group reaches its limit.

    The page cache counts as free, because the kernel reclaims it first.
    """
    headrooms = [math.inf]
    for directory in _find_group_directories("memory"):
        for limit_name, usage_name, prefix in _MEMORY_FILES:
            match _read_words(directory / limit_name) + _read_words(directory / usage_name):
                case [limit, usage] if limit.isdigit():
                    words = _read_words(directory / "memory.stat")
                    statistics = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                    cached = sum(statistics.get(f"{prefix}{s}_file", 0) for s in _CACHE_STATES)
                    headrooms.append(int(limit) - int(usage) + cached)
    return min(headrooms)


def _find_group_directories(controller: str) -> Iterator[Path]:
    """Yield the directories of this process's group and its ancestors, whose limits all apply."""
    groups = {}
    for line in _read_text(_PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _read_text(_PROCESS_DIRECTORY / "mountinfo").splitlines():
        _, _, _, root, mount_point, *_, filesystem, _, options = line.split(" ")
        if filesystem == "cgroup" and controller not in options.split(","):
            continue
        if filesystem in groups and groups[filesystem].is_relative_to(root):
            relative = groups[filesystem].relative_to(root)
            yield from (Path(mount_point, path) for path in (relative, *relative.parents))


def _read_text(path: Path) -> str:
    """Return the text of `path`, or "" on a system or in a group that lacks this file."""
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _read_words(path: Path) -> list[str]:
    return _read_text(path).split()
