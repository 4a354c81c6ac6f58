"""Runs that format 1 stopped must end where their twins, never stopped, did. Never write the archive again.

`tests/data/make_format_1.py` says what each case holds. These tests use only commands and documented files.
"""

import contextlib
import csv
import io
import json
import pickle
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import ROOT, record
from tests.toy_emulator import ToyEmulator

MADE_IN = "/tmp/format-1"
ADDONS = [
    "icm", "rnd", "episodic_curiosity", "adversary_action", "adversary_observation", "adversary_force", "self_play",
    "adversary_first_episode", "prefill", "user_addon",
]  # fmt: skip
ENVS = [
    "wrappers", "user_file", "user_state_dict", "python_config", "workers", "box2d", "mujoco", "atari", "sticky_atari",
    "minigrid", "panda", "console", "multi_discrete_start",
    pytest.param("pickled_lambda", marks=pytest.mark.skipif(sys.version_info >= (3, 12), reason="holds 3.11 bytecode")),
]  # fmt: skip
ALGORITHMS = [
    "ppo_sde", "masks_from_info", "masks_from_method", "ppo_lstm", "ars", "trpo", "sac_her", "sac_priorities",
    "td3_noise", "ddpg_n_steps", "tqc", "crossq", "dqn_rainbow", "dqn_rainbow_sb3", "qrdqn", "dict",
    "dict_n_steps", "masks_of_subset", "shared_replay",
]  # fmt: skip
BUFFERS = {
    "td3_noise": "ReplayBuffer",
    "ddpg_n_steps": "NStepReplayBuffer",
    "dict": "DictReplayBuffer",
    "sac_her": "HerReplayBuffer",
    "dqn_rainbow": "ExtendedReplayBuffer",
    "dict_n_steps": "ExtendedReplayBuffer",
    "atari": "FrameReplayBuffer",
    "console": "FrameReplayBuffer",
}
# Another CPU or library release rounds differently. An update moves a weight by about 0.01.
TOLERANCE = {"rtol": 1e-3, "atol": 1e-4}
OTHER_MACHINE = re.compile(r"(?!engine|threads|device)[\w-]+ was .* and is now ")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    shutil.unpack_archive(ROOT / "tests" / "data" / "runs-format-1.tar.xz", folder)
    return folder


@pytest.fixture
def enter(zoo, archive, tmp_path, monkeypatch):
    """Goes into a copy of one case, with the paths of its user's files corrected as after a move."""

    def enter(case):
        shutil.copytree(archive / case, tmp_path / case)
        for path in archive.glob("*.py"):
            shutil.copy(path, tmp_path)
        for path in (*tmp_path.rglob("*.json"), *tmp_path.rglob("*.yml")):
            path.write_text(path.read_text().replace(MADE_IN, str(tmp_path)))
        monkeypatch.chdir(tmp_path / case)

    return enter


@pytest.fixture
def shared_generators(monkeypatch):
    """In format 1, a new env drew from the agent's global generators, and some of the stored envs draw from those."""
    monkeypatch.setattr("rl_zoo.envs.vector.local.OwnGenerators", lambda: None)


def run_in(folder):
    (run,) = Path(folder).glob("*/*_1")
    return run


def opened(run):
    """A run as a command names it. No release of that time signed its runs, so one with a user's code needs --trust."""
    return (
        f"{run} --trust"
        if re.search("format_1_user|python_config|toy.yml", (run / "run.json").read_text())
        else str(run)
    )


def stored_numbers(path):
    """The weights and statistics in a model's zip or in an add-on's file."""
    if path.suffix == ".pt":
        return torch.load(path)["network"]
    with zipfile.ZipFile(path) as model:
        found = torch.load(io.BytesIO(model.read("policy.pth")))
        if "normalization.npz" in model.namelist():
            found.update(np.load(io.BytesIO(model.read("normalization.npz"))))
    return found


def columns(path):
    """Those of a log that do not depend on the clock."""
    rows = list(csv.DictReader(line for line in path.read_text().splitlines() if not line.startswith("#")))
    names = [name for name in (rows[0] if rows else ()) if not re.search(r"^t$|fps|time_elapsed|seconds", name)]
    return {
        name: [float({"": "nan", "True": 1, "False": 0}.get(row[name], row[name])) for row in rows] for name in names
    }


def results(run):
    found = {}
    for path in (*run.glob("*.zip"), *run.glob("*.pt")):
        found.update({f"{path.name}: {name}": value for name, value in stored_numbers(path).items()})
    for path in (*run.glob("*.monitor.csv"), *run.glob("progress.csv")):
        found.update({f"{path.name}: {name}": value for name, value in columns(path).items()})
    for path in run.glob("evaluations.npz"):
        with np.load(path) as saved:
            found.update({f"{path.name}: {name}": saved[name] for name in saved if name != "seconds"})
    return found


def assert_same_results(run, twin):
    found, expected = results(run), results(twin)
    assert (record(run)["status"], record(run)["steps"]) == ("finished", record(twin)["steps"])
    assert any(".zip: " in name for name in expected)
    # A distance ignores this bias. Its gradient is all rounding, which Adam blows up differently on each CPU.
    expected.pop("CartPole-v1.episodic_curiosity.pt: encoder.head.4.bias", None)
    # Once PPO's clip range has decayed to 0, rounding alone decides which samples are clipped. Some cases still have a
    # learning rate by then, and so their actors' last step differs.
    tolerance = TOLERANCE
    for row in np.flatnonzero(np.equal(expected.get("progress.csv: train/clip_range", ()), 0)):
        found["progress.csv: train/clip_fraction"][row] = expected["progress.csv: train/clip_fraction"][row]
        tolerance = {**TOLERANCE, "atol": 4e-3} if expected["progress.csv: train/learning_rate"][row] else tolerance
    # That release's update on torch logged the loss without the importance weights.
    if Path.cwd().name == "sac_priorities":
        del expected["progress.csv: train/critic_loss"]
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, **tolerance, err_msg=name)


def inexact(run):
    """Why the last resume was not exact, apart from this being another machine."""
    return [reason for reason in record(run)["resumes"][-1]["inexact"] if not OTHER_MACHINE.match(reason)]


@pytest.mark.parametrize("case", [*ENVS, *ALGORITHMS, *ADDONS])
def test_a_stopped_run_ends_like_its_twin(zoo, enter, case):
    enter(case)
    run = run_in("stopped")
    assert "from step 64 of 128" in zoo(f"train --resume {opened(run)}").err
    assert inexact(run) == []
    assert_same_results(run, run_in("whole"))


def test_a_run_that_began_on_other_kernels_says_so(zoo, enter):
    enter("ppo_sde")
    assert record(run_in("stopped"))["setup"]["engine"] == "compiled"
    assert "kernel_version was 1 and is now" in zoo(f"train --resume {run_in('stopped')}").err


def test_a_run_with_overrides_ends_like_its_twin(zoo, enter, desktop):
    enter("override")
    run = run_in("stopped")
    assert "from step 64 of 128" in zoo(f"train --resume {opened(run)}").err
    assert inexact(run) == ["Override depends on timing"]
    assert_same_results(run, run_in("whole"))
    assert pickle.loads((run / "replay_buffer.pkl").read_bytes()).overrides.sum() == 7


def test_a_stopped_population_ends_like_its_twin(zoo, enter, shared_generators):
    enter("pbt")
    run, twin = run_in("stopped"), run_in("whole")
    assert "in round 2" in zoo(f"evolve --resume {opened(run)}").err
    assert_same_results(run, twin)
    assert (run / "lineage.csv").read_text().count("\n") == 5
    for member in ("members/0", "members/1"):
        assert inexact(run / member) == []
        found = results(run / member)
        for name, value in results(twin / member).items():
            np.testing.assert_allclose(found[name], value, **TOLERANCE, err_msg=name)


def test_a_stopped_sweep_ends_like_its_twin(zoo, enter):
    enter("sweep")
    assert "1 already finished, 1 to resume, 1 to start" in zoo(Path("command.txt").read_text()).err
    resumed = "stopped/ppo/CartPole-v1_2"
    assert (record(resumed)["resumes"][0]["steps"], inexact(resumed)) == (64, [])
    for run in ("CartPole-v1_2", "CartPole-v1_3"):
        assert_same_results(Path("stopped/ppo", run), Path("whole/ppo", run))


def test_a_stopped_search_ends_like_its_twin(zoo, enter):
    enter("study")
    zoo(Path("command.txt").read_text())
    runs = [path.parent for path in sorted(Path("stopped/trials").rglob("run.json"))]
    assert len(runs) == 3
    assert (record(runs[1])["resumes"][0]["steps"], inexact(runs[1])) == (64, [])
    assert_same_results(runs[1], Path("whole", *runs[1].parts[1:]))
    with Path("stopped/studies/old/trials.csv").open() as table:
        assert [row["state"].lower() for row in csv.DictReader(table)] == ["complete"] * 3


@pytest.mark.parametrize(
    ("case", "flags", "step", "reason"),
    [
        ("hardware", "", 64, "Hardware can't be pickled or replayed"),
        ("thread", "", 64, "ParallelTrainCallback depends on timing"),
        ("ended_early", "-n 160", 72, "the open episodes start again"),
        ("game", "", 64, "a running game can't be wound back"),
    ],
)
def test_a_run_that_cannot_be_exact_resumes_and_says_why(zoo, enter, case, flags, step, reason):
    enter(case)
    run = run_in("stopped")
    with contextlib.closing(ToyEmulator(Path.cwd())) as emulator:
        game = Path("toy.yml")
        if game.exists():
            game.write_text(re.sub(r"port: \d+", f"port: {emulator.port}", game.read_text()))
        assert f"from step {step} of" in zoo(f"train --resume {opened(run)} {flags}").err
    assert any(reason in given for given in inexact(run))
    assert record(run)["status"] == "finished"
    assert record(run)["steps"] >= 128


@pytest.mark.parametrize("case", ["wrappers", "dqn_rainbow"])
def test_a_finished_run_goes_on_to_a_larger_budget(zoo, enter, case):
    enter(case)
    run = run_in("whole")
    assert "from step 128 of 160" in zoo(f"train --resume {opened(run)} -n 160").err
    assert (record(run)["steps"], inexact(run)) == (160, [])


@pytest.mark.parametrize(
    "case", [*BUFFERS, "wrappers", "python_config", "icm", "rnd", "episodic_curiosity", "adversary_action"]
)
def test_fine_tuning_starts_from_the_stored_weights_buffer_and_networks(zoo, enter, shared_generators, case):
    enter(case)
    early = "-params learning_starts:0" if case in BUFFERS else ""
    said = zoo(f"train -i {opened(run_in('whole'))} -n 32 --seed 4 --eval-freq -1 {early}").err
    assert ("transitions from" in said) == (case in BUFFERS)
    assert_same_results(run_in("logs"), run_in("tuned"))


@pytest.mark.parametrize(("case", "kind"), BUFFERS.items())
def test_a_saved_replay_buffer_unpickles(enter, case, kind):
    enter(case)
    buffer = pickle.loads((run_in("whole") / "replay_buffer.pkl").read_bytes())
    assert type(buffer).__name__ == kind
    if kind != "HerReplayBuffer":  # It needs an env to sample.
        assert np.isin(buffer.sample(8).actions.numpy(), buffer.actions).all()
    assert buffer.size() * buffer.n_envs >= 56


def test_a_config_that_names_our_classes_trains_the_same_run(zoo, enter):
    enter("python_config")
    twin = run_in("whole")
    command = record(twin)["command"].removeprefix("rl-zoo ").partition(" -conf")[0]
    flags = f"{command.removeprefix('train ')} -conf {twin}/CartPole-v1/config.yml --trust"
    assert_same_results(zoo.train(flags), twin)


def test_a_saved_reachability_network_is_loaded_by_a_new_run(zoo, enter):
    enter("episodic_curiosity")
    saved = run_in("whole") / "CartPole-v1.episodic_curiosity.pt"
    addon = json.dumps([{"episodic_curiosity": {"hidden": 4, "features": 2, "load": str(saved), "train": False}}])
    flags = f"-n 32 --eval-freq -1 -params n_envs:1 n_steps:32 batch_size:32 n_epochs:1 addons:'{addon}'"
    torch.testing.assert_close(stored_numbers(zoo.train(flags) / saved.name), stored_numbers(saved))
    zoo.refuses(f"train {flags} normalize:true", "learnt from raw observations")


def test_a_saved_adversary_plays(zoo, enter):
    enter("adversary_observation")
    line = f"evaluate {run_in('whole')} --episodes 1 --seed 0"
    assert zoo.json(f"{line} --adversary")["mean_return"] != zoo.json(line)["mean_return"]


def test_a_dataset_is_cloned_and_a_clone_is_fine_tuned(zoo, enter):
    enter("prefill")
    old = run_in("cloned")
    zoo(record(old)["command"].removeprefix("rl-zoo ").replace("-f cloned", "-f again"))
    assert record(run_in("again"))["offline"]["test"] == record(old)["offline"]["test"]
    tuned = zoo.train(f"-i {old} -n 32 -params n_envs:1 n_steps:32 batch_size:32 n_epochs:1 learning_rate:1e-12")
    torch.testing.assert_close(*(stored_numbers(run / "CartPole-v1.zip") for run in (tuned, old)))
