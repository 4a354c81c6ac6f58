"""`rl-zoo explain`, and watching a sweep or a search."""

import re
import shlex
import shutil
import subprocess
import urllib.request
from pathlib import Path

import pytest
from rich.console import Console

from rl_zoo.addons import teacher
from rl_zoo.deploy.explain import study
from rl_zoo.report import watch
from rl_zoo.search.study import Study
from tests import decisions
from tests.helpers import QUICK, ROOT, free_port, wait_for

FILE = decisions.__file__


@pytest.fixture(autouse=True)
def brief(monkeypatch):
    monkeypatch.setattr(study, "TREE_STEPS", 300)
    monkeypatch.setattr(teacher, "UPDATES", 100)


def test_the_one_input_that_decides_comes_first_and_the_tree_finds_its_threshold(zoo):
    rule = f"{FILE}:by_signal"
    run = zoo.train(
        f"--env {FILE}:OneOfTen --baselines {rule} -n 800 --seed 0 -params teacher:{rule} teaching.steps:800"
    )
    said = zoo(f"explain {run} -o 'my page' --episodes 6").out
    page = Path("my page/index.html").read_text()
    assert "It depends most on <b>signal</b>" in said and "<b>" not in page and "by_signal 16.0" in said
    # In the env's own units, although the agent sees them normalised.
    assert float(re.search(r"If <strong>&lt;b&gt;signal&lt;/b&gt; ≤ ([\d.]+)", page)[1]) == pytest.approx(100, abs=40)
    assert float(re.search(r"gets a return of ([\d.]+)", said)[1]) > 14
    assert page.count("data:image/png") == 3 and "//" not in re.sub(r"base64,[^'\"]+", "", page)
    zoo("report logs -o report")
    assert 'href="./../my%20page/index.html"' in Path("report/index.html").read_text()


@pytest.mark.parametrize(
    "flags",
    [
        f"--env {ROOT}/examples/golf.py:Golf -conf {ROOT}/examples/golf.yml {QUICK}",
        f"--env {FILE}:Largest {QUICK} action_items:jobs",
        f"--env Taxi-v4 --env-kwargs max_episode_steps:20 {QUICK} frame_stack:null",
    ],
    ids=["mixed", "items", "masks"],
)
def test_other_kinds_of_agent_are_explained_on_the_episodes_of_their_score(zoo, flags):
    run = zoo.train(f"{flags} --final-episodes 2")
    mean = re.search(r"mean return is (\S+)\. ", zoo(f"explain {run}").out)[1]
    assert float(mean) == pytest.approx(zoo.json(f"evaluate {run}")["mean_return"], abs=0.06)


def test_a_search_can_be_watched_as_it_runs_and_opened_in_the_dashboard(zoo, monkeypatch):
    screens, begin = [], Study.begin

    def look_and_begin(*arguments):
        with (console := Console(width=120)).capture() as screen:
            console.print(watch.view(Path("logs"), 20)[0])
        screens.append(screen.get())
        return begin(*arguments)

    monkeypatch.setattr(Study, "begin", look_and_begin)
    said = zoo(
        f"tune --env {FILE}:Throttle --metrics cost:sum {QUICK} --n-trials 3 --n-finalists 0 --no-optim-plots"
    ).err
    assert (
        "0 of 3 done" in screens[0] and "the best of 2 trials is" in screens[2] and not Path("logs/.running").exists()
    )
    assert "mean_cost" in next(Path("logs").rglob("trials.csv")).read_text()
    monkeypatch.setattr(watch, "INTERVAL", 0)
    zoo.train(f"{QUICK} --label [bold]")
    assert re.search(r"CartPole-v1_1 \[bold\] +finished .* 100%", zoo("runs --watch").out)

    port, (program, storage) = free_port(), shlex.split(re.search("To browse it: (.*)", said)[1])
    zoo.spawn([shutil.which(program), storage, "--port", str(port)], stdin=subprocess.DEVNULL)

    def listed():
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://127.0.0.1:{port}/api/studies")
                .read()
            )
        except OSError:
            return None

    assert b"ppo-Throttle" in wait_for(listed)
