import warnings

import pytest
from reports.awkward import write_awkward

from bert_jax.reports.build import report


@pytest.fixture
def undrawn(monkeypatch):
    """Leaves out the PNG and PDF files, which take most of a small report's time."""
    monkeypatch.setattr("bert_jax.reports.drawing.figure_files", lambda *_: ())


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    sweep = write_awkward(tmp_path_factory.mktemp("awkward"))
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # a glyph that the font lacks, or a layout that does not fit
        report(sweep)
    return sweep
