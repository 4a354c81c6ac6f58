"""Short runs that cover each algorithm, engine and env family, and what must be equal after a resume.

The tests stop them at fixed steps. `benchmarks/kills.py` kills them at random moments.
"""

import csv
import hashlib
import shlex
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.runs.run_dir import RunDir

_NET = "policy_kwargs.net_arch:[16]"
_ON = f"n_envs:2 n_steps:16 {_NET}"
_PPO = f"{_ON} batch_size:16 n_epochs:2"
_OFF = f"learning_starts:40 batch_size:16 buffer_size:200 train_freq:8 gradient_steps:1 {_NET}"
_PIXELS = "policy_kwargs:'dict(features_extractor_kwargs=dict(features_dim=16))'"
_RAINBOW = "double_q:true dueling:true prioritized_replay:true n_steps:3"
_LSTM = "policy_kwargs.lstm_hidden_size:8"
_DROQ = "policy_delay:2 policy_kwargs.dropout_rate:0.1 policy_kwargs.layer_norm:true"
_SHORT = "--env-kwargs max_episode_steps:45"

# The flags of each case, and a budget that spans several episodes.
_CASES = {
    "ppo": ("ppo --env CartPole-v1 -params n_envs:4 n_steps:16 batch_size:32 n_epochs:2", 640),
    "ppo-stock-sde": (f"ppo --env Pendulum-v1 {_SHORT} --engine sb3 -params {_PPO} normalize:true frame_stack:3", 320),
    "ppo-sde": (f"ppo --env Pendulum-v1 {_SHORT} -params {_PPO} normalize:true frame_stack:3", 320),
    "ppo-subproc": (f"ppo --env Acrobot-v1 {_SHORT} --vec-env subproc -params {_PPO}", 320),
    "ppo-lander": (f"ppo --env LunarLander-v3 -params {_PPO}", 640),
    "ppo-walker": (f"ppo --env BipedalWalker-v3 {_SHORT} -params {_PPO}", 320),
    "ppo-bullet": (f"ppo --env HopperBulletEnv-v0 -params {_PPO}", 320),
    "ppo-mujoco": (f"ppo --env Hopper-v5 -params {_PPO}", 320),
    "ppo-minigrid": (f"ppo --env MiniGrid-Empty-Random-5x5-v0 -params {_PPO}", 320),
    "a2c": (f"a2c --env CartPole-v1 -params {_ON} learning_rate:lin_1e-3", 640),
    "a2c-stock-ant": (f"a2c --env AntBulletEnv-v0 {_SHORT} --engine sb3 -params {_ON}", 320),
    "a2c-sticky-atari": (f"a2c --env ALE/Breakout-v5 -params n_envs:2 {_PIXELS}", 320),
    "trpo": (f"trpo --env CartPole-v1 -params {_ON} batch_size:16 n_critic_updates:2", 320),
    "ppo_lstm": (f"ppo_lstm --env CartPoleNoVel-v1 -params {_PPO} n_epochs:1 {_LSTM}", 320),
    "ppo_lstm-masks": (f"ppo_lstm --env Taxi-v4 {_SHORT} -params {_PPO} {_LSTM} action_masks:true", 320),
    "maskable_ppo": (f"maskable_ppo --env Taxi-v4 {_SHORT} -params {_PPO}", 320),
    "ars": (f"ars --env Pendulum-v1 {_SHORT} -params n_delta:2 n_top:1", 900),
    "dqn": (f"dqn --env CartPole-v1 -params {_OFF} normalize:true frame_stack:2 exploration_fraction:0.9", 400),
    "dqn-atari": (f"dqn --env BreakoutNoFrameskip-v4 -params {_OFF} batch_size:4 {_PIXELS}", 320),
    "dqn-options": (f"dqn --env Taxi-v4 {_SHORT} -params {_OFF} {_RAINBOW} exploration:softmax", 400),
    "dqn-options-stock": (f"dqn --env CartPole-v1 --engine sb3 -params {_OFF} {_RAINBOW} n_envs:2", 400),
    "dqn-atari-workers": (
        f"dqn --env BreakoutNoFrameskip-v4 --n-workers 2 --engine sb3 -params {_OFF} {_RAINBOW} {_PIXELS} "
        "batch_size:4 n_envs:3 buffer_size:90",
        384,
    ),
    "qrdqn": (f"qrdqn --env LunarLander-v3 -params {_OFF} n_envs:2 n_steps:3", 400),
    "ddpg-ou-noise": (f"ddpg --env MountainCarContinuous-v0 {_SHORT} -params {_OFF}", 320),
    "td3-noise": (f"td3 --env Pendulum-v1 {_SHORT} -params {_OFF} n_envs:2 noise_type:ornstein-uhlenbeck", 320),
    "sac-sde": (f"sac --env MountainCarContinuous-v0 {_SHORT} -params {_OFF} ent_coef:auto", 320),
    "sac-stock-priorities": (
        f"sac --env Pendulum-v1 {_SHORT} --engine sb3 -params {_OFF} prioritized_replay:true",
        320,
    ),
    "sac-subproc-mujoco": (f"sac --env HalfCheetah-v5 {_SHORT} --vec-env subproc -params {_OFF} n_envs:2", 320),
    "droq": (f"sac --env Pendulum-v1 {_SHORT} -params {_OFF} {_DROQ}", 320),
    "droq-stock-tqc": (f"tqc --env Pendulum-v1 {_SHORT} --engine sb3 -params {_OFF} {_DROQ}", 320),
    "simba": (f"sac --env Pendulum-v1 {_SHORT} -params {_OFF} policy:SimbaPolicy normalize:true", 320),
    "tqc-her": (f"tqc --env PandaReach-v3 -params {_OFF} learning_starts:60", 320),
    "xqc": (f"xqc --env Pendulum-v1 {_SHORT} -params {_OFF}", 320),
    "crossq": (f"crossq --env Pendulum-v1 {_SHORT} -params {_OFF}", 320),
}
CASES = tuple(_CASES)


def case_flags(name: str, scale: int = 1) -> tuple[list[str], int]:
    """The flags of `rl-zoo train` for a case, and its budget."""
    flags, steps = _CASES[name]
    evaluation = f"--eval-freq {steps * scale // 4} --eval-episodes 2 --max-episode-steps 25"
    return shlex.split(f"--algo {flags} -n {steps * scale} {evaluation} --seed 3 --log-interval 1"), steps * scale


def _digest(*arrays: Any) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def _is_timing(name: str) -> bool:
    return name in ("t", "time/fps", "time/time_elapsed") or name.endswith("_seconds")


def _rows(path: Path, skip: int = 0) -> list[dict[str, str]]:
    rows = csv.DictReader(path.read_text().splitlines()[skip:])
    return [{key: value for key, value in row.items() if not _is_timing(key)} for row in rows]


def tensorboard_scalars(folder: Path) -> list[tuple[int, str, str]]:
    return [
        (event.step, value.tag, repr(value.simple_value))
        for path in sorted(folder.rglob("events.out.*"), key=lambda path: path.name)
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.HasField("simple_value") and not _is_timing(value.tag)
    ]


def fingerprint(folder: Path) -> dict[str, Any]:
    """All that a run leaves behind, but for timestamps."""
    run, found = RunDir.open(folder), dict[str, Any]()
    for path in run.models():
        archive = Archive(path)
        found[path.name] = _digest(*archive.tensors("policy", trust=False).values())
        if run.config().hyperparams.get("normalize"):
            found[f"{path.name} statistics"] = _digest(*archive.statistics(run.env_name).values())
    with np.load(run.evaluations) as evaluations:
        found["evaluations"] = {key: evaluations[key].tolist() for key in evaluations if key != "seconds"}
    found["episodes"] = [_rows(path, skip=1) for path in run.monitors()]
    found["csv"] = _rows(run.progress_csv)
    found["tensorboard"] = sorted(tensorboard_scalars(folder))
    return found
