"""Refuses a job that cannot fit in memory, before the system kills the process for trying."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SWAP_GROWS = sys.platform in ("darwin", "win32")
_ALWAYS_FITS = 2**26  # bytes; asking the system costs more than a small fit does
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_memory(n_bytes: float, job: str) -> None:
    """Raise `MemoryError` unless `n_bytes` are free for `job`, which is a noun phrase for the message.

    Pass what the job is sure to allocate, not the most that it might.
    """
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available_memory()):
        size = f"needs about {_format_bytes(n_bytes)} of memory, and {_format_bytes(free)} is available"
        raise MemoryError(f"{job[:1].upper()}{job[1:]} {size}.")


def available_memory() -> int:
    """Return the bytes that this process can still take, swap included."""
    import psutil

    memory = psutil.virtual_memory()
    if _SWAP_GROWS:
        # These systems compress or page out other programs as needed, so what is free now is no bound. Besides,
        # `swap_memory` fails on a Windows whose performance counters are disabled.
        free = max(memory.available, memory.total - psutil.Process().memory_info().rss)
    else:
        free = memory.available + psutil.swap_memory().free
    for limit_file in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # this cgroup has no limit, or its limit is "max"
            free = min(free, int(limit_file.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield the limit files of this process's cgroup and of its ancestors, since Slurm and systemd nest them."""
    if not _OWN_CGROUPS.exists():
        return
    for line in _OWN_CGROUPS.read_text("utf-8").splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            if not controllers:  # cgroup v2
                yield _CGROUP_ROOT / ancestor / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / ancestor / "memory.limit_in_bytes"


def _format_bytes(n_bytes: float) -> str:
    unit, scale = ("TB", 1e12) if n_bytes >= 1e12 else ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6)
    return f"{n_bytes / scale:,.1f} {unit}"
