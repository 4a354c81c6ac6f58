"""Work that began under other shipped settings goes on with them. The stored samples are resumed in tests/core."""

import json
import shutil
from pathlib import Path

import pytest

from rl_zoo.config import sections
from rl_zoo.experiment.resolution import defaults, resolve
from tests.helpers import ROOT, TOYS, record, weights

SMALL = "--eval-episodes 1 --final-episodes 1 -n 64 -params n_envs:1 n_steps:16 batch_size:16 n_epochs:1"


@pytest.fixture
def other_files(zoo, tmp_path):
    """Runs a command with other shipped settings, as another release or as this one with its files edited."""
    folder = shutil.copytree(ROOT / "hyperparams", tmp_path / "hyperparams")
    edits = [("ppo", "gamma: 0.98\n", "gamma: 0.5\n  stats_window_size: 9\n"), ("defaults", "0.9\n", "0.5\n")]
    for name, old, new in edits:
        path = folder / f"{name}.yml"
        path.write_text(path.read_text().replace(old, new))

    def run(command, *arguments, release="earlier", **options):
        with pytest.MonkeyPatch.context() as patch:
            for module in (resolve, defaults):
                patch.setattr(module, "shipped_config", lambda algo: folder / f"{algo}.yml")
            patch.setattr(resolve, "release_digest", lambda: release)
            return command(*arguments, **options)

    return run


@pytest.mark.parametrize("env", ["CartPole-v1", f"{TOYS}:Walk"])
def test_a_stopped_run_resumes_with_the_settings_that_it_began_with(zoo, other_files, env):
    flags = f"--env {env} --seed 0 --save-freq 32 {SMALL}"
    whole = other_files(zoo.train, f"{flags} -f whole")
    other_files(zoo.crash, f"train {flags}", at_step=50)
    (run,) = Path("logs").glob("*/*")
    said = zoo(f"train {flags} --resume auto").err
    assert "keeps the earlier ones" in said and ": 0.5" in said and "from step 32" in said
    assert weights(run / f"{run.name[:-2]}.zip").equal(weights(whole / f"{run.name[:-2]}.zip"))
    assert "already finished" in zoo(f"train {flags} --resume {run}").err
    # A new run gets the new settings, and is then the one that the command finds.
    new = zoo.train(flags)
    assert record(new)["config"]["hyperparams"] != record(run)["config"]["hyperparams"]
    assert f"{new} has already finished" in zoo(f"train {flags} --resume auto").err


@pytest.mark.parametrize(
    "then", ["-params gamma:0.7", "-conf own.yml", "--sb3-defaults", "-params normalize.clip_obs:3"]
)
def test_a_run_that_was_asked_for_otherwise_is_not_taken(zoo, other_files, then):
    Path("own.yml").write_text("default:\n  policy: MlpPolicy\n")
    flags = f"--env {TOYS}:Walk --seed 0 --eval-freq -1 --resume auto {SMALL}"
    assert other_files(zoo.train, f"{flags} {then}") != zoo.train(flags)


def test_an_edit_of_the_shipped_files_asks_for_a_new_run(zoo, other_files):
    flags = f"--seed 0 --eval-freq -1 --resume auto {SMALL}"
    assert other_files(zoo.train, flags, release=sections.release_digest()) != zoo.train(flags)


@pytest.mark.parametrize(("typed", "is_found"), [("", True), ("-params gamma:0.5", False), ("-conf own.yml", False)])
def test_the_command_of_a_first_release_tells_what_was_asked_for(zoo, typed, is_found):
    flags = f"--seed 0 --eval-freq -1 --resume auto {SMALL}"
    run = zoo.train(f"{flags} gamma:0.5")
    stored = record(run) | {"command": f"rl-zoo train {flags} {typed}"}
    del stored["config"]["shipped"]
    (run / "run.json").write_text(json.dumps(stored))
    assert ("already finished" in zoo(f"train {flags}").err) == is_found


def test_a_sweep_and_a_search_keep_their_settings_as_they_grow(zoo, other_files):
    flags = f"--env {TOYS}:Walk {SMALL}"
    other_files(zoo, f"sweep --seeds 0 {flags}")
    assert "1 already finished, 0 to resume, 1 to start" in zoo(f"sweep --seeds 0-1 {flags}").err
    assert record("logs/ppo/Walk_2")["config"]["hyperparams"]["gae_lambda"] == 0.5
    assert "1 already finished, 0 to resume, 0 to start" in zoo(f"sweep --seeds 1 {flags}").err
    for storage in ("", "--storage shared.db --study-name old"):
        search = f"tune --seed 0 --n-finalists 0 --no-optim-plots {storage} {flags} --n-trials"
        other_files(zoo, f"{search} 1")
        said = zoo(f"{search} 2").err
        assert "[2/2] Trial 1" in said and "[1/2]" not in said and "gae_lambda: 0.5)" in said
