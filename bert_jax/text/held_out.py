"""Which documents are kept for the exam. It goes by their content, so that copies land on one side."""

import hashlib
from dataclasses import dataclass

import numpy as np

DOCUMENTS_TO_SPARE_ONE = 20  # a small corpus gives each half one document in this many...
SMALL_HALF = 4  # ...until the half has this many


def hash_document(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")


@dataclass(frozen=True)
class HeldOut:
    tune_below: int
    report_above: int

    def split_of(self, document_hash: int) -> str:
        return "tune" if document_hash < self.tune_below else "report" if document_hash > self.report_above else "train"


def choose_held_out(hashes: np.ndarray, share: float) -> HeldOut:
    """The lowest hashes are for tuning, and as many of the highest are for reporting.

    The two bounds apply to any document, so `hashes` may be those of a sample.
    """
    distinct = np.unique(hashes)
    least = min(len(distinct) // DOCUMENTS_TO_SPARE_ONE, SMALL_HALF)
    half = max(least, round(len(distinct) * share / 2)) if share and least else 0
    return HeldOut(int(distinct[half]), int(distinct[-1 - half])) if half else HeldOut(0, 1 << 64)
