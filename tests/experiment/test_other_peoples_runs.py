"""Zips, runs and studies made by plain SB3 or by RL Baselines3 Zoo keep their own settings and their true status."""

import shutil
from pathlib import Path

import numpy as np
import optuna
import pytest
import torch
import yaml
from stable_baselines3 import PPO, SAC, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecNormalize

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.experiment.loading.archive import Archive
from tests.experiment.test_agent import PUBLISHED, Trap, needs_published
from tests.helpers import TOYS, weights

LEAN = "--engine sb3 --eval-freq -1"
SMALL = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
NETWORK = {"policy_kwargs": {"net_arch": [8]}}
REPLAY = {"buffer_size": 500, "gamma": 0.9, "tau": 0.5, "train_freq": 3, "gradient_steps": 2, "n_steps": 2, **NETWORK}
SETTINGS = {
    "a2c": {"gamma": 0.9, "use_rms_prop": False, "normalize_advantage": True, "use_sde": True, "sde_sample_freq": 4},
    "ppo": {"gamma": 0.9, "ent_coef": 0.05, "clip_range": 0.1, "clip_range_vf": 0.3, "target_kl": 0.02, **SMALL},
    "trpo": {"cg_damping": 0.2, "target_kl": 0.05, "stats_window_size": 7},
    "ppo_lstm": {"gae_lambda": 0.8, "policy_kwargs": {"lstm_hidden_size": 4}},
    "maskable_ppo": {"vf_coef": 0.25, **SMALL},
    "ars": {"n_delta": 3, "n_top": 2, "delta_std": 0.3, "zero_policy": False},
    "dqn": {"exploration_final_eps": 0.2, "target_update_interval": 9, **REPLAY},
    "qrdqn": {"max_grad_norm": 2, "buffer_size": 500, "learning_starts": 0},
    "ddpg": {**REPLAY, "policy_kwargs": {"net_arch": [8], "n_critics": 1}},
    "td3": {"policy_delay": 3, "target_policy_noise": 0.1, **REPLAY},
    "sac": {"ent_coef": "auto_0.1", "target_entropy": -3, "use_sde": True, "use_sde_at_warmup": True, **REPLAY},
    "tqc": {"top_quantiles_to_drop_per_net": 1, "ent_coef": 0.2, **REPLAY},
    "crossq": {"policy_delay": 2, "buffer_size": 500, **NETWORK},
}


def resolved(zoo, flags):
    """The settings that `train` would use, and what it said."""
    result = zoo(f"train --engine sb3 {flags} --dry-run")
    (settings,) = yaml.safe_load(result.out).values()
    return settings, result.err


@pytest.mark.parametrize("algo", SETTINGS)
def test_a_lone_zip_keeps_its_algorithm_and_settings(zoo, algo):
    spec = ALGORITHMS[algo]
    env = {"dqn": "CartPole-v1", "qrdqn": "CartPole-v1", "maskable_ppo": "Taxi-v4"}.get(algo, "Pendulum-v1")
    arguments = yaml.safe_load(yaml.safe_dump(SETTINGS[algo]))
    model = spec.stock_class()(spec.policies[0], env, **arguments)
    model.trap = Trap()
    model.save("agent.zip")
    settings, _ = resolved(zoo, f"-i agent.zip --env {env} -params normalize:false")
    assert settings["algo"] == algo
    ignored = {"policy", "policy_kwargs", "target_entropy"} - SETTINGS[algo].keys()
    kept = {key: value for key, value in settings.items() if key in spec.defaults() and key not in ignored}
    assert kept == SETTINGS[algo]
    assert not Path("sprung").exists()


def test_fine_tuning_trains_with_the_zips_settings_and_says_what_changed(zoo):
    policy = {"net_arch": [8], "activation_fn": torch.nn.ReLU}
    env = make_vec_env("CartPole-v1", 2)
    PPO("MlpPolicy", env, gamma=0.9, ent_coef=0.05, policy_kwargs=policy, **SMALL).learn(32).save("agent.zip")
    Path("mine.yml").write_text("CartPole-v1: {vf_coef: 0.1, ent_coef: 0.2, policy_kwargs: {net_arch: [32]}}")
    said = zoo(f"train -i agent.zip -conf mine.yml -n 32 {LEAN} -params ent_coef:0.3 learning_rate:0").err
    assert "changing ent_coef from 0.05 to 0.3, learning_rate from 0.0003 to 0.0, vf_coef from 0.5 to 0.1." in said
    assert "The weights fix policy_kwargs.net_arch" in said
    child = PPO.load("logs/ppo/CartPole-v1_1/CartPole-v1.zip")
    assert (child.gamma, child.ent_coef, child.vf_coef, child.n_steps, child.n_envs) == (0.9, 0.3, 0.1, 16, 2)
    assert child.policy.activation_fn is torch.nn.ReLU
    assert torch.equal(weights("logs/ppo/CartPole-v1_1/CartPole-v1.zip"), weights("agent.zip"))
    settings, said = resolved(zoo, "-i agent.zip --algo a2c")
    assert "trained with ppo, so a2c takes only its network" in said
    assert settings.get("gamma") != 0.9


def test_a_class_of_the_training_script_is_asked_for(zoo):
    extractor = type("Mine", (FlattenExtractor,), {"__module__": "__main__"})
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"features_extractor_class": extractor}).save("agent.zip")
    zoo.refuses("train -i agent.zip", "-params policy_kwargs.features_extractor_class:path/to/file.py:Mine")
    resolved(zoo, f"-i agent.zip -params policy_kwargs.features_extractor_class:{TOYS}:FlattenExtractor")


def linear_schedule(initial_value):
    def func(progress_remaining):
        return progress_remaining * initial_value

    return func


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (LinearSchedule(0.002, 0, 1), "lin_0.002"),
        (linear_schedule(0.004), "lin_0.004"),
        (LinearSchedule(0.002, 0.001, 1), None),
        (lambda progress: 0.002 * progress**2, None),
    ],
)
def test_a_schedule_is_kept_or_named(zoo, schedule, expected):
    PPO("MlpPolicy", "CartPole-v1", learning_rate=schedule, clip_range=schedule).save("agent.zip")
    settings, said = resolved(zoo, "-i agent.zip")
    if expected:
        assert settings["learning_rate"] == settings["clip_range"] == expected
    else:
        assert f"is not kept. Using {settings['learning_rate']}; set it with -params" in said
    assert ("is not kept" in said) == (expected is None)


@pytest.mark.parametrize(
    ("noise", "n_envs", "expected"),
    [
        (NormalActionNoise(np.zeros(1), np.full(1, 1e-5)), 1, ("normal", 1e-5)),
        (OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.3)), 2, ("ornstein-uhlenbeck", 0.3)),
        (NormalActionNoise(np.ones(1), np.ones(1)), 1, (None, None)),
    ],
)
def test_action_noise_is_kept_or_named(zoo, noise, n_envs, expected):
    frequency = [2, "episode"] if n_envs == 1 else 4
    env = make_vec_env("Pendulum-v1", n_envs)
    model = SAC("MlpPolicy", env, buffer_size=50, action_noise=noise, train_freq=(2, "episode") if n_envs == 1 else 4)
    model.learn(0).save("agent.zip")
    settings, said = resolved(zoo, "-i agent.zip --env Pendulum-v1")
    assert (settings.get("noise_type"), settings.get("noise_std"), settings["train_freq"]) == (*expected, frequency)
    assert ("action_noise in" in said) == (expected[0] is None)


def test_her_is_kept(zoo):
    her = {"n_sampled_goal": 2, "goal_selection_strategy": "final"}
    arguments = {"buffer_size": 50, "replay_buffer_class": HerReplayBuffer, "replay_buffer_kwargs": her}
    SAC("MultiInputPolicy", BitFlippingEnv(continuous=True), **arguments).save("agent.zip")
    env = "stable_baselines3.common.envs:BitFlippingEnv --env-kwargs continuous:true"
    settings, _ = resolved(zoo, f"-i agent.zip --env {env}")
    assert settings["replay_buffer_class"].endswith(".HerReplayBuffer")
    assert settings["replay_buffer_kwargs"] == her


@needs_published
@pytest.mark.parametrize("run", ["ppo/Acrobot-v1_1", "ppo/Pendulum-v1_1", "sac/MountainCarContinuous-v0_1"])
def test_an_old_zip_alone_gives_the_settings_of_its_run(zoo, run):
    (model,) = (PUBLISHED / run).glob("*.zip")
    for path in (model, *(PUBLISHED / run).glob("*/vecnormalize.pkl")):
        shutil.copy(path, ".")
    alone, said = resolved(zoo, f"-i {model.name} --env {model.stem}")
    in_run, _ = resolved(zoo, f"-i {model}")
    defaults = {"normalize": False, "n_envs": 1, **ALGORITHMS[in_run["algo"]].defaults()}
    for key in in_run.keys() - {"n_timesteps"}:
        assert alone.get(key, defaults.get(key)) == in_run[key]
    assert "not kept" not in said


@pytest.fixture
def checkpoints(zoo):
    env = VecNormalize(make_vec_env("CartPole-v1"), clip_obs=5.0, norm_reward=False)
    saver = CheckpointCallback(16, ".", "mine", save_vecnormalize=True)
    PPO("MlpPolicy", env, **SMALL).learn(32, saver).save("final.zip")
    env.save("vecnormalize.pkl")


@pytest.mark.parametrize(
    ("model", "file"), [("mine_16_steps", "mine_vecnormalize_16_steps"), ("final", "vecnormalize")]
)
def test_statistics_beside_a_zip_are_used(zoo, checkpoints, model, file):
    assert f"/{file}.pkl" in zoo(f"train -i {model}.zip -n 16 {LEAN} -params normalize.training:false").err
    settings, _ = resolved(zoo, f"-i {model}.zip")
    assert settings["normalize"] == {"clip_obs": 5.0, "norm_reward": False}
    saved = VecNormalize.load(f"{file}.pkl", make_vec_env("CartPole-v1"))
    child = Archive(Path("logs/ppo/CartPole-v1_1/CartPole-v1.zip")).statistics("")
    assert np.array_equal(child["obs.mean"], saved.obs_rms.mean)


def test_statistics_are_neither_missed_nor_borrowed(zoo, checkpoints):
    PPO("MlpPolicy", "Acrobot-v1", **SMALL).learn(16).save("raw.zip")
    assert resolved(zoo, "-i raw.zip --env Acrobot-v1")[0]["normalize"] is False
    Path("vecnormalize.pkl").unlink()
    zoo.refuses("train -i final.zip", "vecnormalize.pkl is missing", "normalize:false")
    zoo(f"train -i final.zip {LEAN} --dry-run -params normalize.norm_obs:false")


def test_a_checkpoints_replay_buffer_is_used(zoo):
    saver = CheckpointCallback(10, ".", save_replay_buffer=True)
    SAC("MlpPolicy", "Pendulum-v1", buffer_size=50, policy_kwargs={"net_arch": [8]}).learn(20, saver)
    assert "Loaded 9 transitions" in resolved(zoo, "-i rl_model_10_steps.zip --env Pendulum-v1")[1]


def test_a_search_leaves_out_what_the_weights_fix(zoo):
    PPO("MlpPolicy", "CartPole-v1", **SMALL).save("agent.zip")
    result = zoo("tune -i agent.zip --engine sb3 --dry-run")
    assert "gamma" in result.out
    assert "policy_kwargs" not in result.out
    assert "Not searching policy_kwargs.net_arch, policy_kwargs.activation_fn, normalize: the weights of" in result.err
    Path("space.yml").write_text("frame_stack: [2, 4]\npolicy_kwargs.optimizer_kwargs.eps: [0.1, 0.2]")
    result = zoo("tune -i agent.zip --search-space space.yml --engine sb3 --dry-run")
    assert result.out == "policy_kwargs.optimizer_kwargs.eps: one of 0.1, 0.2\n"


def test_a_trial_of_a_fine_tuning_search_keeps_the_searchs_flags(zoo):
    PPO("MlpPolicy", "CartPole-v1", gamma=0.9, **SMALL).save("agent.zip")
    zoo("tune -i agent.zip -n 16 --engine sb3 --n-trials 1 --n-finalists 0 --no-optim-plots -params vf_coef:0.1")
    settings, _ = resolved(zoo, "--trial-id 0")
    assert (settings["gamma"], settings["vf_coef"]) == (0.9, 0.1)


def peer_run(algo, env, config, number=1):
    run = Path(f"logs/{algo}/{env}_{number}")
    (run / env).mkdir(parents=True)
    (run / env / "config.yml").write_text(config)
    (run / env / "args.yml").write_text(f"algo: {algo}\nenv: {env}\nseed: {number}\n")
    return run


def test_a_run_of_the_peer_that_was_stopped_is_short(zoo):
    steps = []
    for number, stopper in enumerate([None, StopTrainingOnMaxEpisodes(1)], 1):
        run = peer_run("ppo", "CartPole-v1", "n_timesteps: 160", number)
        model = PPO("MlpPolicy", make_vec_env("CartPole-v1", monitor_dir=str(run)), seed=0, **SMALL)
        model.learn(160, stopper).save(run / "CartPole-v1.zip")
        steps.append(model.num_timesteps)
    assert [(row["status"], row["steps"]) for row in zoo.json("runs")] == [("finished", 160), ("short", steps[1])]
    assert "CartPole-v1_2 is left out: it is short" in zoo("report -o out").err


@pytest.mark.parametrize(
    ("algo", "params", "expected"),
    [
        ("ppo", {"net_arch": "tiny"}, {"policy_kwargs": {"net_arch": [64]}}),
        ("ppo", {"learning_rate": 0.1, "lr_schedule": "linear"}, {"learning_rate": "lin_0.1"}),
        ("ppo", {"n_epochs": 2}, {"policy_kwargs": {"activation_fn": "torch.nn.ELU", "net_arch": [4]}}),
        ("td3", {"noise_type": None, "noise_std": 0.4}, {"noise_type": "normal", "noise_std": 0.1}),
    ],
)
def test_a_trial_of_the_peer_is_trained_as_it_was_scored(zoo, algo, params, expected):
    study = optuna.create_study(storage="sqlite:///peer.db", study_name="old")
    study.tell(study.ask({k: optuna.distributions.CategoricalDistribution([v]) for k, v in params.items()}), 1)
    noise = ", noise_type: normal, noise_std: 0.1" * (algo == "td3")
    Path("mine.yml").write_text(f"Pendulum-v1: {{policy_kwargs: {{activation_fn: nn.ELU, net_arch: [4]}}{noise}}}")
    settings, _ = resolved(zoo, f"--algo {algo} -conf mine.yml --storage sqlite:///peer.db --trial-id 0")
    assert expected.items() <= settings.items()


@pytest.fixture
def sac_run(zoo):
    run = peer_run("sac", "Pendulum-v1", "")
    model = SAC("MlpPolicy", make_vec_env("Pendulum-v1"), buffer_size=50, seed=0, policy_kwargs={"net_arch": [8]})
    model.save(run / "Pendulum-v1.zip")
    model.env.seed(0)
    return run, evaluate_policy(model, model.env, 1)[0]


@pytest.mark.parametrize(
    "config",
    [
        "train_freq: -1\nn_episodes_rollout: 1",
        "learning_rate: cos_0.1\nn_timesteps: many\nn_envs: 0\ngamma: 7",
        "callback: gone.Callback()\npolicy_kwargs: make_kwargs()",
        "learning_rate: !!python/object:rl_zoo3.utils.SimpleLinearSchedule {initial_value: 0.1}",
    ],
)
def test_a_training_setting_never_blocks_playing(zoo, sac_run, config):
    run, score = sac_run
    (run / "Pendulum-v1/config.yml").write_text(config)
    assert zoo.json(f"evaluate {run} --episodes 1 --seed 0")["mean_return"] == pytest.approx(score, rel=1e-5)
    assert len(zoo.json("runs --sort budget")) == 1


def test_fine_tuning_translates_or_refuses_what_playing_passed_over(zoo, sac_run):
    run, _ = sac_run
    (run / "Pendulum-v1/config.yml").write_text("train_freq: -1\nn_episodes_rollout: 1\nlearning_rate: cos_0.1")
    zoo.refuses(f"train -i {run}", "config.yml, line 3", "no schedule 'cos'")
    assert resolved(zoo, f"-i {run} -params learning_rate:0.1")[0]["train_freq"] == [1, "episode"]
    for config in ("frame_stack: many", "env_kwargs: {g: !!python/object:mine.Gravity {}}"):
        (run / "Pendulum-v1/config.yml").write_text(config)
        zoo.refuses(f"evaluate {run}", config.partition(":")[0])
