"""Notices and progress bars. Both go to standard error, which leaves standard output to results."""

import sys
from typing import Any

from tqdm import tqdm

is_quiet = False  # on every host but the first


def say(message: str) -> None:
    if not is_quiet:
        tqdm.write(message, file=sys.stderr)


def progress(description: str, **options: Any) -> tqdm:
    """A bar that redraws often in a terminal. A log file gets one only for long work, and seldom."""
    pace = {"dynamic_ncols": True} if sys.stderr.isatty() else {"delay": 30, "mininterval": 30, "maxinterval": 60}
    return tqdm(desc=description, leave=False, disable=is_quiet, **pace, **options)
