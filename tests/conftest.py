import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from fairrec_gym.data.datasets import DATASETS, data_folder
from fairrec_gym.models import encoders
from tests.logs import small_matrix
from tests.loopback import sitecustomize

REAL_DATA = data_folder().absolute()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Test processes run side by side, and threads that compete for cores slow them all.
os.environ.setdefault("OMP_NUM_THREADS", "1")
threadpool_limits(1)

# Subprocesses stay on loopback too, and no proxy there passes a request on.
paths = [str(Path(sitecustomize.__file__).parent), os.environ.get("PYTHONPATH")]
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
os.environ["no_proxy"] = "*"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture, marker in (("real_data", "data"), ("browser", "browser")):
            if fixture in item.fixturenames:
                item.add_marker(marker)


@pytest.fixture(scope="session", autouse=True)
def world_cache(tmp_path_factory):
    """One cache for all test processes, apart from the user's own."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "worlds"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRREC_CACHE", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def no_data(tmp_path_factory):
    """An empty data folder, as on a fresh machine, for every test that does not ask for `real_data`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAIRREC_DATA", str(tmp_path_factory.mktemp("no-data")))
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """Spares a test the drawing of figures/, which takes seconds."""
    monkeypatch.setattr("fairrec_gym.experiments.report.files.write_figures", lambda *_: None)


@pytest.fixture
def no_report(no_figures, monkeypatch):
    """And that of report.html."""
    monkeypatch.setattr("fairrec_gym.experiments.report.files.report_page", lambda *_: "")


@pytest.fixture
def real_data(monkeypatch):
    """`real_data("ml-1m")` or `real_data("goodreads/ratings.txt")`: the path, or a skip; CI fails instead."""
    monkeypatch.setenv("FAIRREC_DATA", str(REAL_DATA))

    def require(name):
        path = REAL_DATA / name
        files = [path / file for file in DATASETS[name].files] if name in DATASETS else [path]
        if not all(file.exists() for file in files):
            missing = pytest.fail if os.environ.get("FAIRREC_REQUIRE_DATA") else pytest.skip
            missing(f"{name} is not under FAIRREC_DATA")
        return path

    return require


@pytest.fixture
def rough_encoder(tmp_path, monkeypatch):
    """Its fit would be most of a test's time, and has no part in the answers."""
    monkeypatch.setattr(encoders, "PMF_SWEEPS", 1)
    monkeypatch.setenv("FAIRREC_CACHE", str(tmp_path))


@pytest.fixture
def full_matrix(monkeypatch):
    """KuaiRec's and Jester's ids play this small one. It has no files, which keeps it apart in the cache."""
    for name in ("kuairec", "jester"):
        monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], files=(), read=small_matrix))
    return small_matrix().ratings
