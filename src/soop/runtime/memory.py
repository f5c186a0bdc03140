"""Refuses a job that cannot fit in memory, before the system kills the process for trying."""

from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**26  # bytes; asking costs more than a small fit does
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def require_memory(n_bytes: float, job: str) -> None:
    """Call with what `job`, a noun phrase, will surely allocate, not with the most that it might."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (free := available_memory()):
        size = f"needs about {_in_words(n_bytes)} of memory, and {_in_words(free)} is available"
        raise MemoryError(f"{job[:1].upper()}{job[1:]} {size}.")


def available_memory() -> int:
    """Bytes that this process can still take, swap included."""
    import psutil

    free = psutil.virtual_memory().available + psutil.swap_memory().free
    for limit in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # not in a container, or its limit is "max"
            free = min(free, int(limit.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def _in_words(n_bytes: float) -> str:
    unit, scale = ("TB", 1e12) if n_bytes >= 1e12 else ("GB", 1e9) if n_bytes >= 1e9 else ("MB", 1e6)
    return f"{n_bytes / scale:,.1f} {unit}"
