"""Whole runs on a game, of which there is one instance."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import record
from tests.toy_emulator import LENGTH

DQN = "--algo dqn --seed 0 --eval-episodes 2 -params learning_starts:20 batch_size:8 train_freq:16 buffer_size:1000"


def test_evaluation_borrows_the_game_between_episodes_and_stores_nothing(zoo, emulator):
    run = zoo.train(f"--env {emulator.file()} -n 80 --eval-freq 25 --video-every 7 --save-replay-buffer {DQN}")
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [30, 60, 80]
    assert (np.load(run / "evaluations.npz")["ep_lengths"] == LENGTH).all()
    assert (run / "videos/episode-7.mp4").exists()

    buffer = pickle.loads((run / "replay_buffer.pkl").read_bytes())
    assert buffer.pos == 80
    # Each pixel holds the game's number, its clock, and 255 unless it shows a menu.
    before, after = (
        part[:80, 0, :, 0, 0].reshape(8, LENGTH, 3) for part in (buffer.observations, buffer.next_observations)
    )
    assert (
        (before[..., 1] == np.arange(LENGTH)).all() and (before[..., 2] == 255).all() and (after[..., 2] == 255).all()
    )
    assert (before[..., 0] == before[:, :1, 0]).all() and (after[..., 0] == before[..., 0]).all()
    # The games in between went to evaluations and to the video.
    assert (np.diff(before[:, 0, 0]) > 1).tolist() == [False, False, True, False, False, True, True]
    assert len((run / "0.monitor.csv").read_text().splitlines()) == 2 + 8


def test_an_agent_learns_and_is_used_from_another_folder(zoo, emulator, tmp_path, monkeypatch):
    emulator.file()
    flags = "-n 600 --seed 0 -params n_steps:50 batch_size:50 learning_rate:0.003 gamma:0.1"
    run = zoo.train(f"--env toy.yml {flags} frame_stack:2").resolve()
    assert run.name == "toy_1"
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    # Random play gets half of this.
    assert zoo.json(f"evaluate {run} --episodes 3 --deterministic")["mean_return"] == LENGTH - 1
    assert f"length {LENGTH}" in zoo(f"enjoy {run} --episodes 1").out
    zoo(f"record-video {run} -n 15 -o game.gif")
    assert Path("game.gif").stat().st_size > 0
    assert "0 actions differed" in zoo(f"export {run}").out
    zoo.refuses(f"evaluate {run} --n-envs 2", "one running game")
    assert "a running game can't be wound back" in zoo(f"train --resume {run} -n 700").err
    assert record(run)["steps"] == 700


@pytest.mark.parametrize(
    "flags",
    [
        "--algo a2c -params normalize:true",
        "--algo ppo_lstm -params n_steps:20 batch_size:20 n_epochs:1",
        "--algo trpo -params n_steps:20 batch_size:20",
        "--algo qrdqn -params learning_starts:20",
        "--algo ars",
    ],
)
def test_other_algorithms_train(zoo, emulator, flags):
    run = zoo.train(f"--env {emulator.file()} -n 40 --eval-freq 15 --eval-episodes 1 {flags}")
    assert np.load(run / "evaluations.npz")["timesteps"].tolist() == [20, 40]


def test_a_game_that_stays_away_leaves_a_run_that_resumes(zoo, emulator):
    def hang_up(request):
        if emulator.frames_played >= 37:
            raise OSError

    emulator.fault = hang_up
    zoo.refuses(
        f"train --env {emulator.file(retry=0.3)} -n 64 --save-replay-buffer {DQN}",
        "after trying for 0.3 s",
        "go on from step 37",
    )
    run = Path("logs/dqn/toy_1")
    zoo.refuses(f"train --resume {run}", "go on from step 37")
    emulator.fault = lambda request: None
    said = zoo(f"train --resume {run}").err
    assert "from step 37" in said and "can't be wound back" in said
    assert record(run)["status"] == "finished"
    buffer = pickle.loads((run / "replay_buffer.pkl").read_bytes())
    assert buffer.pos == record(run)["steps"]
    assert buffer.observations[35:39, 0, 1, 0, 0].tolist() == [5, 6, 0, 1]
