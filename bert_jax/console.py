"""Notices and progress bars. Both go to standard error, which leaves standard output to results."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(description: str, **options: Any) -> tqdm:
    """A bar that redraws often in a terminal, and seldom in a log file."""
    terminal = sys.stderr.isatty()
    interval = 0.2 if terminal else 30
    return tqdm(desc=description, mininterval=interval, maxinterval=60, leave=False, dynamic_ncols=terminal, **options)
