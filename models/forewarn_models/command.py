"""What the package's commands share."""

import ctypes
import platform
import sys
from collections.abc import Callable

from .errors import UserError


def exit_status(work: Callable[[], None], keeps_checkpoints: bool = False) -> int:
    """Does the work, and tells of a failure in one line."""
    _keep_freed_memory()
    try:
        work()
    except (UserError, OSError) as error:
        say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        if keeps_checkpoints:
            say("stopped; training carries on from its last checkpoint when the same command is run again")
        return 130
    return 0


def say(line: str) -> None:
    print(line, file=sys.stderr)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and every step would fault gigabytes in again."""
    trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
