import csv
import os
import pickle
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rl_zoo
from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.report.run_logs import evaluations, logged_metrics, training_episodes
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, record, weights
from tests.resume_cases import tensorboard_scalars

WALK = f"--env {TOYS}:Walk"


def test_a_short_run_leaves_the_whole_folder(zoo):
    said, run = zoo(f"train {QUICK} normalize:true -tb board").err, Path("logs/ppo/CartPole-v1_1")
    names = ["CartPole-v1.zip", "best_model.zip", "evaluations.npz", "0.monitor.csv", "1.monitor.csv", "progress.csv"]
    names += [f"CartPole-v1/{name}" for name in ("args.yml", "config.yml", "command.txt", "vecnormalize.pkl")]
    assert [name for name in names if not (run / name).exists()] == []
    assert (run / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    assert f"enjoy {run}" in said
    assert f"--resume {run}" in said
    saved = record(run)
    assert (saved["status"], saved["config"]["seed"], saved["evaluation"]["episodes"]) == ("finished", 0, 2)
    assert "torch" in saved["versions"]
    (events,) = Path("board/CartPole-v1/PPO_1").iterdir()
    assert b"_hparams_" in events.read_bytes()
    assert {"rollout/ep_rew_mean", "eval/mean_reward"} <= {tag for _, tag, _ in tensorboard_scalars(Path("board"))}
    assert not (zoo.train(f"{QUICK} --eval-freq -1") / "evaluations.npz").exists()


def test_each_algorithms_zip_loads_and_acts_without_rl_zoo(zoo):
    zips = {}
    for algo, spec in ALGORITHMS.items():
        env = "Taxi-v4" if spec.masks else "CartPole-v1" if "dqn" in algo else "Pendulum-v1"
        flags = (
            QUICK_REPLAY
            if spec.replays
            else "-n 64 -params n_envs:1 n_steps:64"
            if algo != "ars"
            else "-n 9 -params policy:MlpPolicy"
        )
        flags += " learning_rate:lin_1e-3 policy_kwargs.net_arch:[8]" + " policy_kwargs.lstm_hidden_size:4" * (
            "lstm" in algo
        )
        run = zoo.train(f"--algo {algo} --env {env} {flags} --eval-freq -1 --env-kwargs max_episode_steps:20")
        zips |= {} if spec.stock == spec.ours else {spec.stock: str(run / f"{env}.zip")}
        assert "value" in zoo(f"enjoy {run} -n 2 --print-steps --no-render").out
    script = f"""
import importlib, sys
sys.modules["rl_zoo"] = None
for name, path in {zips!r}.items():
    module, _, kind = name.partition(".")
    model = getattr(importlib.import_module(module), kind).load(path)
    assert model.action_space.contains(model.predict(model.observation_space.sample())[0])
    assert model.lr_schedule(0.5) == 5e-4
"""
    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", script], check=True)


def test_masks_are_honoured_everywhere(zoo):
    run = zoo.train(f"--algo maskable_ppo --env {TOYS}:Masked {QUICK}")
    assert zoo.json(f"evaluate {run} --stochastic")["mean_return"] == 10
    assert "reward 10.00" in zoo(f"enjoy {run} -n 10").out
    zoo(f"record-video {run} -n 10")


def test_her_logs_its_success_rate(zoo):
    run = zoo.train(
        f"--algo sac --env PandaReach-v3 {QUICK_REPLAY} replay_buffer_class:HerReplayBuffer --log-interval 1"
    )
    assert {"rollout/success_rate", "eval/success_rate"} <= logged_metrics(RunDir(run)).keys()
    assert 0 <= zoo.json(f"evaluate {run} --episodes 2")["success_rate"] <= 1


def test_env_kwargs_reach_evaluation_and_play_and_merge_with_flags(zoo):
    Path("c.yml").write_text("default:\n  env_kwargs: {length: 4, reward: 2}\n")
    run = zoo.train(f"{WALK} {QUICK} -conf c.yml --env-kwargs reward:3")
    assert record(run)["evaluation"]["mean_return"] == 12
    expected = {"mean_return": 12, "std_return": 0, "episodes": 10, "mean_length": 4}
    assert zoo.json(f"evaluate {run} --episodes 10").items() >= expected.items()
    assert "reward 15.00" in zoo(f"enjoy {run} --episodes 1 --env-kwargs length:5").out
    other = zoo.train(f"{WALK} {QUICK} -conf c.yml --eval-env {TOYS}:make_walk")
    assert record(other)["evaluation"]["mean_return"] == 7
    zoo.refuses(f"train {WALK} {QUICK} --eval-env CartPole-v1", "spaces don't match")


def test_each_model_is_replayed_with_the_statistics_of_its_moment(zoo):
    run = zoo.train(f"{WALK} {QUICK} normalize:true --save-freq 32 --eval-freq 32 --keep-checkpoints 3")
    assert list(RunDir(run).checkpoints()) == [64, 96, 128]
    for which, steps in (("best", 32), (64, 64), (96, 96), ("final", 128)):
        env = rl_zoo.load(run, which).make_env()
        assert env.obs_rms.count == pytest.approx(steps + 2, abs=0.01)
        assert not env.training


def test_wrappers_that_end_episodes_or_change_rewards_leave_raw_scores(zoo):
    Path("c.yml").write_text(f"""default:
  env_wrapper:
    - gymnasium.wrappers.TimeLimit: {{max_episode_steps: 6}}
    - {TOYS}:ScaleReward
""")
    run = zoo.train(f"{WALK} {QUICK} -conf c.yml --eval-episodes 5 --n-eval-envs 2")
    assert np.load(run / "evaluations.npz")["results"].tolist() == [[6] * 5]
    assert training_episodes(RunDir(run))["train/return"].values.tolist() == [6] * 20


def test_atari_logs_whole_games(zoo):
    run = zoo.train("--algo dqn --env BreakoutNoFrameskip-v4 -n 400 --eval-episodes 1 --seed 0 -params buffer_size:99")
    assert training_episodes(RunDir(run))["train/length"].values.min() > 400
    assert record(run)["evaluation"]["mean_length"] > 400


def test_an_endless_episode_is_cut_and_said_to_be(zoo):
    said = zoo(f"train {WALK} {QUICK} --env-kwargs length:-1 --max-episode-steps 50").err
    assert "return 50.00" in said
    assert "2 cut at the cap of --max-episode-steps" in said


@pytest.mark.parametrize("how", ["--env my_envs:me/Own-v0", "--env me/Own-v0 --gym-packages my_envs"])
def test_a_users_registered_env_is_found_again_from_anywhere(zoo, tmp_path_factory, how):
    Path("my_envs.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('me/Own-v0', 'gymnasium.envs.classic_control:CartPoleEnv', max_episode_steps=5)\n"
    )
    workers = "--vec-env subproc -params vec_env_kwargs.start_method:" + ("spawn" if ":" in how else "fork")
    assert zoo.start(f"train {how} {QUICK} n_envs:1 --eval-freq -1 {workers}").wait(120) == 0
    run = Path("logs/ppo/me-Own-v0_1").resolve()
    process = zoo.start(f"enjoy {run} --episodes 1", cwd=tmp_path_factory.mktemp("elsewhere"))
    assert process.wait(120) == 0
    assert "reward 5.00" in process.output()


def test_ids_with_a_slash_number_correctly(zoo):
    line = f"--env toys/Walk-v0 --gym-packages tests.toys {QUICK}"
    assert [zoo.train(line).name for _ in range(2)] == ["toys-Walk-v0_1", "toys-Walk-v0_2"]
    assert len(zoo.train(f"{line} -uuid").name) == len("toys-Walk-v0_3_") + 36


@pytest.mark.parametrize(
    ("flags", "steps", "reason"),
    [
        ("--stop-reward 10 --eval-freq 0", 128, "--stop-reward"),
        ("--stop-patience 2 --eval-freq 64", 192, "--stop-patience"),
        ("--max-updates 3", 96, "--max-updates"),
        ("--max-time 0.3 --env-kwargs delay:0.01 --final-episodes 2", 32, "--max-time"),
    ],
)
def test_stopping_rules(zoo, flags, steps, reason):
    saved = record(zoo.train(f"{WALK} {QUICK} -n 1e5 {flags}"))
    assert (saved["status"], saved["steps"]) == ("finished", steps)
    assert reason in saved["reason"]


def test_a_threshold_is_confirmed_by_evaluation(zoo):
    run = zoo.train(f"{WALK} {QUICK} -n 256 --stop-reward 10 --eval-freq 0 --eval-env-kwargs reward:0.5")
    assert record(run)["steps"] == 256
    assert len(evaluations(RunDir(run))["eval/return"]) > 1


def test_best_by_training_return_and_videos_during_training(zoo):
    run = zoo.train(f"{WALK} {QUICK} --best-by train --eval-freq -1 --video-every 5")
    assert (run / "best_model.zip").exists()
    assert sorted(path.name for path in (run / "videos").iterdir()) == ["episode-10.mp4", "episode-5.mp4"]


def test_evaluating_and_filming_do_not_change_training(zoo):
    line = f"--algo dqn {QUICK_REPLAY}"
    plain, watched = zoo.train(f"{line} --eval-freq -1"), zoo.train(f"{line} --eval-freq 16 --video-every 2")
    assert weights(plain / "CartPole-v1.zip").equal(weights(watched / "CartPole-v1.zip"))


def test_monitor_kwargs_add_columns(zoo):
    run = zoo.train(f"--env {TOYS}:Bandit {QUICK} monitor_kwargs:\"dict(info_keywords=('is_success',))\"")
    rows = list(csv.DictReader((run / "0.monitor.csv").read_text().splitlines()[1:]))
    assert {row["is_success"] for row in rows} == {"True", "False"}


def test_a_terminal_gets_a_progress_bar(zoo):
    reader, terminal = pty.openpty()
    process = zoo.start(f"train {QUICK}", stderr=terminal, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"})
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError):
        while True:
            shown += os.read(reader, 4096)
    assert process.wait() == 0
    assert all(word in shown for word in (b"128/128", b"steps/s", b"return", b"left"))


def test_wandb_offline(zoo):
    offline = {**os.environ, "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    process = zoo.start(f"train {QUICK} --track --wandb-project-name trial -tags my-tag", env=offline)
    assert process.wait(120) == 0, process.output()
    (log,) = Path("logs").rglob("offline-run-*/*.wandb")
    assert all(word in log.read_bytes() for word in (b"eval/mean_reward", b"my-tag", b"gae_lambda"))


def test_fine_tuning_inherits_and_records_its_parent(zoo):
    parent = zoo.train(f"{WALK} {QUICK} normalize:true frame_stack:2 --save-freq 64 --env-kwargs length:4 reward:2")
    model = parent / "rl_model_64_steps.zip"
    child = zoo.train(f"-i {model} -n 32 --env-kwargs reward:5 -params learning_rate:0")
    assert record(child)["parent"] == str(model.resolve())
    assert record(child)["evaluation"]["mean_return"] == 20
    assert weights(child / "Walk.zip").equal(weights(model))
    assert Archive(child / "Walk.zip").statistics("Walk")["obs.count"] == pytest.approx(66 + 34, abs=0.01)
    zoo.refuses(f"train -i {model} --env-kwargs size:4", "spaces don't match", "Box(6,)", "Box(8,)")
    zoo.refuses(f"train -i {model} --algo a2c", "trained with ppo")


def test_fine_tuning_takes_over_a_saved_buffer(zoo):
    parent = zoo.train(f"--algo dqn {QUICK_REPLAY} --save-replay-buffer")
    child = zoo.train(f"-i {parent}/CartPole-v1.zip --save-replay-buffer")
    old, new = (pickle.loads((run / "replay_buffer.pkl").read_bytes()) for run in (parent, child))
    assert new.size() == 256
    np.testing.assert_array_equal(new.observations[:128], old.observations[:128])


def test_python_interface(zoo):
    run = rl_zoo.train("ppo", "CartPole-v1", n_timesteps=256, hyperparams={"n_epochs": 1}, seed=1)
    agent = rl_zoo.load(run)
    assert agent.evaluate(3).to_dict().items() <= zoo.json(f"evaluate {run} --episodes 3").items()
    assert agent.model.predict(agent.make_env().reset())[0].shape == (1,)
    with pytest.raises(rl_zoo.ZooError, match="Did you mean 'seed'"):
        rl_zoo.train(sead=1)


@pytest.mark.parametrize(("width", "variable", "threads"), [(8, "", 1), (400, "", 3), (400, "2", 2), (400, "0", 3)])
def test_threads_follow_the_network_the_cores_and_the_environment(zoo, monkeypatch, width, variable, threads):
    monkeypatch.setattr("rl_zoo.core.machine.usable_cores", lambda: 3)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    run = zoo.train(f"{QUICK} policy_kwargs.net_arch:[{width},{width}] -n 32 --eval-freq -1")
    assert record(run)["setup"]["threads"] == threads
