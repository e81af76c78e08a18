"""The ways a command ends without a result. The command line prints each as one message, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can mend. The message names the file and line, or the field, and the remedy."""


class DiskFull(UserError):
    """Unlike other failures of a run, this one ends its sweep too."""


class Diverged(Exception):
    """Training met a loss or a gradient that is not a number."""


class Stopped(BaseException):
    """A signal ended training, after a checkpoint. Like KeyboardInterrupt, `except Exception` lets it pass."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number


def suggest(word: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name, or else `otherwise`, or else all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else otherwise or f"Choose from: {', '.join(names)}."
