"""Refuses what would not fit in the memory that this process may still take."""

from pathlib import Path

from fairrec_gym.errors import InputError

_CONTAINER = Path("/sys/fs/cgroup/memory.max")
_ALWAYS_FITS = 1 << 28


def check_fits(keyword: str, count: int, bytes_each: int) -> None:
    """Otherwise the system kills the run hours later, when the pages are first touched."""
    if (needed := count * bytes_each) <= _ALWAYS_FITS:
        return
    import psutil

    process = psutil.Process()
    free = psutil.virtual_memory().available
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:  # `ulimit -v`
        free = min(free, max(limit - process.memory_info().vms, 0))
    if _CONTAINER.is_file() and (text := _CONTAINER.read_text("ascii").strip()).isdecimal():
        free = min(free, max(int(text) - process.memory_info().rss, 0))
    if needed > free:
        raise InputError(
            f"{keyword}={count:,} needs {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. "
            f"Use {int(0.8 * free / bytes_each):,} or fewer."
        )
