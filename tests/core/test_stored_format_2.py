"""What the second release wrote must open whole, and its stopped runs must resume. Never write the archive again.

`tests/data/make_format_2.py` says what each case holds. These tests use only commands and documented files.
"""

import contextlib
import csv
import json
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rl_zoo
from rl_zoo.experiment.record import KERNEL_VERSION
from tests.core.test_stored_runs import assert_same_results, columns, inexact, run_in
from tests.helpers import ROOT, record

MADE_IN = "/tmp/format-2"
ON_TORCH = [
    "ppo_torch", "sac_torch", "simba_torch", "td3_torch", "atari_torch", "icm_torch", "adversary_torch",
    "self_play_torch", "unknown_env", "scored", "subclass", "masks", "nested", "vector_env", "whole_numbers",
]  # fmt: skip
COMPILED = ["ppo", "ppo_lstm", "sac", "droq", "dqn_rainbow"]
# That release learnt from copies of transitions.
FAULTY = ["waiting_vector_env"]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-2")
    shutil.unpack_archive(ROOT / "tests" / "data" / "runs-format-2.tar.xz", folder)
    return folder


@pytest.fixture
def enter(zoo, archive, tmp_path, monkeypatch):
    """Goes into a copy of one case, as if it had been made there."""

    def enter(case):
        shutil.copytree(archive / case, tmp_path / case)
        for path in (*tmp_path.rglob("*.json"), *tmp_path.rglob("*.yml")):
            path.write_text(path.read_text().replace(MADE_IN, str(tmp_path)))
        monkeypatch.chdir(tmp_path / case)

    return enter


def resume_by_its_command(zoo):
    """The command that started the stopped run finds it, and it goes on with its logs and its settings."""
    run = run_in("stopped")
    settings, logs = record(run)["config"]["hyperparams"], {path: columns(path) for path in run.glob("*.monitor.csv")}
    said = zoo(f"{record(run)['command'].removeprefix('rl-zoo ')} --resume auto").err
    assert f"Resuming {run} from step 64 of 128" in said
    assert record(run)["status"] == "finished" and record(run)["steps"] >= 128
    assert settings.items() <= record(run)["config"]["hyperparams"].items()
    for path, before in logs.items():
        assert not before or columns(path)["r"][0] == before["r"][0]
    with np.load(run / "evaluations.npz") as found, np.load(run_in("whole") / "evaluations.npz") as expected:
        assert len(found["timesteps"]) == len(expected["timesteps"])
        np.testing.assert_array_equal(found["results"][0], expected["results"][0])
    return run


@pytest.mark.parametrize("case", ON_TORCH)
def test_a_stopped_run_on_torch_ends_like_its_twin(zoo, enter, case):
    enter(case)
    run = resume_by_its_command(zoo)
    assert inexact(run) == []
    assert_same_results(run, run_in("whole"))


@pytest.mark.parametrize("case", COMPILED)
def test_a_stopped_compiled_run_resumes_and_says_if_the_kernels_have_changed(zoo, enter, case):
    enter(case)
    before = record(run_in("stopped"))
    run = resume_by_its_command(zoo)
    assert before["setup"]["engine"] == record(run)["setup"]["engine"] == "compiled"
    has_changed = before["versions"]["kernel_version"] != KERNEL_VERSION
    assert any("kernel_version was 2" in reason for reason in record(run)["resumes"][0]["inexact"]) == has_changed
    assert inexact(run) == []
    assert record(run)["updates"] == record(run_in("whole"))["updates"] > 0


def test_an_agent_that_learnt_from_cut_integers_plays_with_its_own_spaces(zoo, enter):
    enter("whole_numbers")
    with contextlib.closing(rl_zoo.load(run_in("whole"), trust=True).make_env()) as env:
        assert (env.reset().dtype, env.action_space.shape) == (np.int32, (1,))


@pytest.mark.parametrize("case", FAULTY)
def test_a_run_that_began_with_a_fault_of_that_release_plays_and_resumes(zoo, enter, case):
    enter(case)
    assert zoo.json(f"evaluate {run_in('whole')} --episodes 1 --trust")["episodes"] == 1
    resume_by_its_command(zoo)


@pytest.mark.parametrize("case", ["sac", "sac_torch", "dqn_rainbow"])
def test_a_finished_off_policy_run_goes_on_to_a_larger_budget(zoo, enter, case):
    """That release dropped the buffer at the finish, unless it was asked to save it."""
    enter(case)
    run = run_in("whole")
    assert "from step 128 of 160" in zoo(f"train --resume {run} -n 160").err
    assert (record(run)["status"], record(run)["steps"]) == ("finished", 160)
    assert (inexact(run) == []) == (case == "dqn_rainbow")


@pytest.mark.parametrize(
    ("case", "kind"),
    [("dqn_rainbow", "ExtendedReplayBuffer"), ("atari_torch", "FrameReplayBuffer"), ("td3_torch", "ReplayBuffer")],
)
def test_a_saved_replay_buffer_unpickles_and_starts_a_new_run(zoo, enter, case, kind):
    enter(case)
    buffer = pickle.loads((run_in("whole") / "replay_buffer.pkl").read_bytes())
    assert (type(buffer).__name__, buffer.size()) == (kind, 56)
    assert np.isin(buffer.sample(8).actions.numpy(), buffer.actions).all()
    assert "56 transitions from" in zoo(f"train -i {run_in('whole')} -n 16 --eval-freq -1").err


def test_stored_scores_are_read_whole_and_are_what_the_model_gets_today(zoo, enter):
    enter("scored")
    path = run_in("whole") / "scores.json"
    stored = json.loads(path.read_text())["sets"]
    expected = {
        (name, player): pytest.approx([*episodes["return"], *episodes["effort"]], abs=1e-4)
        for name, players in stored.items()
        for player, episodes in players.items()
    }

    def read():
        groups = rl_zoo.results("whole", "episodes").groupby(["set", "player"])
        return {key: [*rows["return"], *rows["effort"]] for key, rows in groups}

    assert len(expected) == 6 and read() == expected
    path.unlink()
    zoo(f"evaluate {run_in('whole')} --save --episodes 3 --trust")
    assert read() == expected


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="holds 3.11 bytecode")
def test_saved_objects_play_and_resume(zoo, enter):
    enter("objects")
    run, twin = run_in("stopped"), run_in("whole")
    zoo.refuses(f"evaluate {twin}", "--trust")
    stored = json.loads((twin / "scores.json").read_text())
    returns = stored["sets"][""]["agent"]["return"]
    played = zoo.json(f"evaluate {twin} --trust --episodes {len(returns)} --seed {stored['seed']}")
    assert played["mean_return"] == pytest.approx(np.mean(returns), abs=1e-4)
    assert "from step 64 of 128" in zoo(f"train --resume {run} --trust").err
    assert inexact(run) == []
    assert_same_results(run, twin)


def test_a_stopped_sweep_ends_like_its_twin(zoo, enter):
    enter("sweep")
    assert "1 already finished, 1 to resume, 1 to start" in zoo(Path("command.txt").read_text()).err
    resumed = "stopped/ppo/Drift_2"
    assert (record(resumed)["resumes"][0]["steps"], inexact(resumed)) == (64, [])
    for run in ("Drift_2", "Drift_3"):
        assert_same_results(Path("stopped/ppo", run), Path("whole/ppo", run))


def test_a_stopped_search_ends_like_its_twin(zoo, enter):
    enter("study")
    zoo(Path("command.txt").read_text())
    resumed = Path("stopped/trials/trial_1")
    assert (record(resumed)["resumes"][0]["steps"], inexact(resumed)) == (64, [])
    assert_same_results(resumed, Path("whole/trials/trial_1"))
    with Path("stopped/studies/old/trials.csv").open() as table:
        assert [row["state"].lower() for row in csv.DictReader(table)] == ["complete"] * 3
