import pytest

from bert_jax.reports import drawing


@pytest.fixture(autouse=True)
def no_figure_files(monkeypatch):
    """They take longer than these runs do, and have tests of their own."""
    monkeypatch.setattr(drawing, "figure_files", lambda *_: [])
