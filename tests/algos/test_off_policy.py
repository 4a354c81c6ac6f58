"""The compiled off-policy learners against torch. Both draw the same random numbers, so whole runs can be compared."""

import copy

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.config.imports import import_object
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.report.run_logs import logged_metrics
from rl_zoo.runs.run_dir import RunDir
from tests.algos.engines import assert_compiled, model_class
from tests.algos.networks import extractors
from tests.helpers import QUICK_REPLAY, TOYS, record, weights
from tests.toys import OBSERVATION_SPACES, Noise

STEPS = 14


@st.composite
def setups(draw, algos):
    def pick(*values):
        return draw(st.sampled_from(values))

    algo, size = pick(*algos), draw(st.integers(1, 3))
    widths = st.lists(st.integers(2, 40) | st.just(80), max_size=2)
    policy = {
        "net_arch": draw(widths),
        "activation_fn": pick(torch.nn.ReLU, torch.nn.Tanh, torch.nn.SiLU),
        **draw(extractors()),
        "optimizer_class": pick(torch.optim.Adam, torch.optim.RMSprop),
        # With a tiny epsilon, the sign of a gradient that is pure rounding would decide a whole step.
        "optimizer_kwargs": {"eps": 1e-2},
    }
    observations, n_envs = pick(*OBSERVATION_SPACES), pick(1, 1, 2)
    options = {
        "learning_starts": 6,
        "train_freq": pick(1, 3),
        # Several batches are drawn at once, which with several envs changes the order of the random numbers.
        "gradient_steps": pick(1, 2) if n_envs == 1 else 1,
        "batch_size": pick(3, 9, 70),
        "n_steps": 1 if isinstance(observations, spaces.Dict) else pick(1, 3),
        "gamma": pick(0.5, 0.99),
        "tau": pick(0.1, 1.0),
        "learning_rate": 1e-3,
        "buffer_size": pick(8, 100),
        "seed": draw(st.integers(0, 1000)),
    }
    actions = spaces.Discrete(size + 1) if "dqn" in algo else spaces.Box(-1, 2, (size,))
    if "dqn" in algo:
        options.update(target_update_interval=4, max_grad_norm=pick(0.1, 10), exploration_final_eps=0.3)
    else:
        policy.update(net_arch={"pi": draw(widths), "qf": draw(widths)}, n_critics=pick(1, 2, 3))
        policy["share_features_extractor"] = algo not in ("td3", "ddpg") and draw(st.booleans())
        options["action_noise"] = pick(None, NormalActionNoise(np.zeros(size), np.full(size, 0.1)))
    if algo in ("qrdqn", "tqc"):
        policy["n_quantiles"] = pick(3, 11)
    if algo in ("td3", "crossq"):
        options["policy_delay"] = pick(1, 2)
    if algo == "td3":
        options["target_noise_clip"] = pick(0.1, 0.5)
    if algo == "crossq":
        # Where a column has a std of 0, sb3-contrib's renormalisation gives an extractor a gradient of NaN.
        warmup = 100 if "features_extractor_class" in policy else pick(2, 100)
        policy.update(renorm_warmup_steps=warmup, batch_norm=pick(True, True, False), batch_norm_eps=0.1)
        observations = spaces.Box(-2, 2, (3,)) if isinstance(observations, spaces.Dict) else observations
        del options["tau"]
    if algo in ("sac", "tqc"):
        options["target_update_interval"] = pick(1, 2)
    if algo in ("sac", "tqc", "crossq"):
        options["ent_coef"] = pick("auto", "auto_0.1", 0.3)
        options.update(use_sde=draw(st.booleans()), sde_sample_freq=pick(-1, 2))
        policy.update(use_expln=draw(st.booleans()), clip_mean=pick(0.0, 0.05, 2.0), log_std_init=pick(-3, -2))
    is_normalized = isinstance(observations, spaces.Box) and observations.dtype != np.uint8 and draw(st.booleans())
    return algo, observations, actions, n_envs, is_normalized, {**options, "policy_kwargs": policy}


def learned(kind, setup, prepare=lambda model: None):
    _, observations, actions, n_envs, is_normalized, options = setup
    env = DummyVecEnv([lambda: Noise(observations, copy.deepcopy(actions))] * n_envs)
    policy = "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy"
    options = copy.deepcopy(options)
    policy = options.pop("policy", policy)
    model = kind(policy, VecNormalize(env) if is_normalized else env, device="cpu", **options)
    model.set_logger(Logger(None, []))
    prepare(model)
    return model.learn(STEPS * n_envs, log_interval=None)


def assert_alike(compiled, stock):
    assert_compiled(compiled)
    assert compiled._n_updates == stock._n_updates > 0
    logged = {key: float(value) for key, value in stock.logger.name_to_value.items()}
    assert dict(compiled.logger.name_to_value) == pytest.approx(logged, rel=2e-3, abs=1e-4)
    np.testing.assert_allclose(compiled.replay_buffer.actions, stock.replay_buffer.actions, atol=1e-4)
    torch.testing.assert_close(compiled.policy.state_dict(), stock.policy.state_dict(), rtol=1e-4, atol=2e-5)
    predictions = (model.predict(stock._last_obs, deterministic=True)[0] for model in (compiled, stock))
    np.testing.assert_allclose(*predictions, atol=1e-4)


@settings(max_examples=30)
@given(setups(["dqn", "qrdqn", "sac", "sac", "tqc", "crossq", "crossq", "td3", "ddpg"]))
def test_a_compiled_run_matches_stock_sb3(setup):
    assert_alike(*(learned(model_class(setup[0], engine), setup) for engine in ("compiled", "stock")))


@settings(max_examples=30)
@given(setups(["dqn", "qrdqn", "sac", "td3", "ddpg"]))
def test_both_engines_agree_with_priorities(setup):
    def prioritize(model):
        shape = (model.buffer_size, model.observation_space, model.action_space, "cpu", model.n_envs)
        model.replay_buffer = ExtendedReplayBuffer(*shape, n_steps=2, gamma=model.gamma, prioritized={})

    compiled, stock = (learned(model_class(setup[0], engine), setup, prioritize) for engine in ("compiled", "torch"))
    assert_alike(compiled, stock)
    assert len(np.unique(stock.replay_buffer.priorities)) > 2
    np.testing.assert_allclose(compiled.replay_buffer.priorities, stock.replay_buffer.priorities, rtol=0.01, atol=2e-3)


@settings(max_examples=12)
@given(setups(["sac", "tqc"]), st.sampled_from(["DroQPolicy", "SimbaPolicy"]), st.integers(1, 3))
def test_both_engines_agree_on_droq_and_simba(setup, policy, delay):
    """With no dropout, whose masks the engines draw differently."""
    spec, options = ALGORITHMS[setup[0]], setup[-1]
    options["policy"] = import_object(spec.more_policies[policy])
    options["policy_kwargs"] |= {"net_arch": [12, 12], **({"layer_norm": True} if policy == "DroQPolicy" else {})}
    settings = {"policy_delay": delay, "qf_learning_rate": 2e-3}
    kinds = (model_class(setup[0], engine) for engine in ("compiled", "torch"))
    assert_alike(*(learned(kind, setup, lambda model: model.extend(settings)) for kind in kinds))


@settings(max_examples=12)
@given(setups(["dqn", "qrdqn", "sac", "tqc", "crossq", "td3"]))
def test_our_losses_on_torch_are_sb3s(setup):
    ours, stock = (learned(model_class(setup[0], engine), setup).policy.state_dict() for engine in ("torch", "stock"))
    torch.testing.assert_close(ours, stock, rtol=0, atol=1e-6 if setup[0] == "dqn" else 2e-5)


@pytest.mark.parametrize("algo", ["dqn", "qrdqn"])
def test_a_compiled_cnn_matches_stock_sb3(algo):
    options = {
        "learning_starts": 8,
        "train_freq": 2,
        "batch_size": 5,
        "buffer_size": 50,
        "seed": 0,
        "learning_rate": 1e-3,
    }
    cnn = {"features_extractor_class": sb3.common.torch_layers.NatureCNN, "optimizer_class": torch.optim.Adam}
    cnn |= {"optimizer_kwargs": {"eps": 1e-2}, "features_extractor_kwargs": {"features_dim": 24}}
    cnn |= {"n_quantiles": 4} if algo == "qrdqn" else {}
    options |= {"policy_kwargs": cnn, "target_update_interval": 5}
    setup = (algo, spaces.Box(0, 255, (3, 47, 52), np.uint8), spaces.Discrete(3), 1, False, options)
    assert_alike(*(learned(model_class(algo, engine), setup) for engine in ("compiled", "stock")))


@pytest.mark.parametrize(
    ("flags", "stock"),
    [
        ("dqn --env Taxi-v4 -params double_q:true dueling:true prioritized_replay:true n_steps:2", sb3.DQN),
        (f"dqn --env {TOYS}:Goals -params n_steps:3 exploration:softmax", sb3.DQN),
        ("dqn --env BreakoutNoFrameskip-v4 -params n_steps:2 buffer_size:200", sb3.DQN),
        ("qrdqn --env CartPole-v1 -params prioritized_replay:true", sb3_contrib.QRDQN),
        ("sac --env Pendulum-v1 -params prioritized_replay:true", sb3.SAC),
        ("tqc --env Pendulum-v1 -params use_sde:true", sb3_contrib.TQC),
        ("td3 --env Pendulum-v1", sb3.TD3),
        ("sac --env Pendulum-v1 -params policy_delay:2", sb3.SAC),
        ("crossq --env Pendulum-v1", sb3_contrib.CrossQ),
    ],
)
def test_zips_hold_nothing_of_ours_and_train_on_in_sb3(zoo, flags, stock):
    import base64

    from rl_zoo import load
    from rl_zoo.experiment.loading.archive import Archive

    run = zoo.train(f"--algo {flags} {QUICK_REPLAY} --eval-freq -1")
    assert record(run)["setup"]["engine"] == "compiled"
    path = RunDir(run).final_model
    for value in Archive(path).data.values():
        pickled = base64.b64decode(value.get(":serialized:", "")) if isinstance(value, dict) else b""
        assert b"rl_zoo" not in pickled + repr(value).encode()
    model = stock.load(path, env=load(run).make_env(), buffer_size=100, learning_starts=8).learn(16)
    assert type(model) is stock
    assert model._n_updates > record(run)["updates"]


@pytest.mark.parametrize("flags", ["dqn", "sac --env Pendulum-v1 -params use_sde:true", "td3 --env Pendulum-v1"])
def test_both_engines_log_the_same_metrics(zoo, flags):
    line = f"--algo {flags} {QUICK_REPLAY} --env-kwargs max_episode_steps:8 --log-interval 1"
    runs = [zoo.train(f"{line} --engine {engine}") for engine in ("compiled", "sb3")]
    compiled, stock = (
        {key: value.steps.tolist() for key, value in logged_metrics(RunDir(run)).items()} for run in runs
    )
    assert compiled == stock


def test_a_second_thread_changes_no_weight(zoo):
    line = f"--algo sac --env Pendulum-v1 {QUICK_REPLAY} --eval-freq -1 --num-threads"
    assert torch.equal(*(weights(zoo.train(f"{line} {threads}") / "Pendulum-v1.zip") for threads in (1, 2)))


def test_a_dry_run_tells_the_engine_and_why(zoo):
    result = zoo("train --dry-run -n 1000 --algo trpo")
    assert "# engine: sb3" in result.out
    assert "trpo has no compiled version" in result.err
    assert "# engine: compiled" in zoo(f"train --dry-run -n 1000 --algo sac --env {TOYS}:Camera").out
