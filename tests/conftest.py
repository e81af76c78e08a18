import os

import pytest

# Tests ask no cloud for credentials or metadata.
os.environ["NO_GCE_CHECK"] = "true"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["COLUMNS"] = "120"  # reports wrap alike in any terminal

# They choose their own devices, so they need a process to themselves: pytest tests/kernels
collect_ignore = ["kernels"]


@pytest.fixture(scope="session", autouse=True)
def cache_dir(tmp_path_factory):
    """Keeps stores and compiled programs out of the user's cache, for child processes too."""
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"  # one for all of pytest's workers
    path.mkdir(exist_ok=True)
    os.environ["BERT_JAX_CACHE"] = str(path)
    return path


@pytest.fixture(scope="session")
def corpora(request):
    """Real text, for tests marked `outside`. Its absence is a failure, not a skip."""
    path = request.config.rootpath / os.environ.get("BERT_JAX_TEST_DATA", "../shared/data") / "corpus"
    assert path.is_dir(), f"{path} is missing: set BERT_JAX_TEST_DATA"
    return path.resolve()


def pytest_collection_modifyitems(config, items):
    if os.environ.get("BERT_JAX_TEST_DATA") == "none":
        config.hook.pytest_deselected(items=[item for item in items if "corpora" in item.fixturenames])
        items[:] = [item for item in items if "corpora" not in item.fixturenames]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A skip is a failure: a test that did not run has shown nothing."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
    return report
