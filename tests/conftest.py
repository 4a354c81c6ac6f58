import gc
import itertools
import multiprocessing
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from rl_zoo.config import user_modules
from tests.desktop import desktop  # noqa: F401
from tests.helpers import Zoo
from tests.isolation import import_everything, isolated

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Tests run side by side, one to a core.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
# Printed commands start with the bare `rl-zoo`, as in an activated environment.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
os.environ.pop("RL_ZOO_PROGRAM", None)
# The key that signs runs, and the list of what was trusted, stay out of the real user's home.
_HOME = tempfile.TemporaryDirectory(prefix="rl_zoo-home-")
os.environ["RL_ZOO_HOME"] = _HOME.name
os.environ.pop("DISPLAY", None)
os.environ.pop("WAYLAND_DISPLAY", None)
MODULES = import_everything()
DRAW_CURVES = ("test_training", "test_faults", "test_damaged_logs", "test_fonts", "test_notebook", "test_tutorial")

# As in the `rl-zoo` command, the collector runs seldom, and never walks the million objects that imports make.
gc.freeze()
gc.set_threshold(50_000, 20, 100)

# A process has one fork server. Were it started for env workers, each later job would have to import the rest itself.
multiprocessing.set_forkserver_preload(["rl_zoo.jobs.preload"])
multiprocessing.set_forkserver_preload = lambda modules: None


def pytest_addoption(parser):
    parser.addoption("--first-cases", action="store_true", help="run only the first case of each test")
    parser.addoption("--sample-slow", action="store_true", help="run a third of the cases of the tests in slow.txt")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("--sample-slow"):
        counts = {name: itertools.count() for name in Path(__file__).with_name("slow.txt").read_text().split()}
        names = [item.nodeid.partition("[")[0] for item in items]
        left = {x for x, name in zip(items, names, strict=True) if name in counts and next(counts[name]) % 3 != 1}
        config.hook.pytest_deselected(items=list(left))
        items[:] = [item for item in items if item not in left]
    if config.getoption("--first-cases"):
        first = set({item.nodeid.partition("[")[0]: item for item in reversed(items)}.values())
        config.hook.pytest_deselected(items=[item for item in items if item not in first])
        items[:] = [item for item in items if item in first]


def pytest_collection_finish():
    # Otherwise each run would take all the test files that are loaded for its user's project, and read them.
    for name, module in list(sys.modules.items()):
        if name.startswith("tests.") and name.rpartition(".")[2].startswith(("test_", "conftest", "isolation")):
            user_modules._files[name] = module, None
    user_modules._last_look.clear()


def pytest_runtest_logfinish():
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _isolated():
    with isolated(MODULES):
        yield
    shutil.rmtree(_HOME.name, ignore_errors=True)
    os.makedirs(_HOME.name, exist_ok=True)


@pytest.fixture(autouse=True)
def _no_curves(request, monkeypatch):
    """Drawing its learning curve takes as long as a short run, so only the tests that are about such files do."""
    if request.path.stem not in DRAW_CURVES:
        monkeypatch.setattr("rl_zoo.experiment.record.draw_learning_curve", lambda run, title: None)


@pytest.fixture
def zoo(tmp_path, monkeypatch, capfd):
    """The command line, run in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    zoo = Zoo(capfd)
    yield zoo
    zoo.end_processes()
