"""The compiled engine against stock SB3, from equal weights and batches."""

import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from sb3_contrib import MaskablePPO
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

from rl_zoo.report.run_logs import logged_metrics
from rl_zoo.runs.run_dir import RunDir
from tests.algos.engines import assert_compiled, model_class
from tests.algos.networks import extractors
from tests.helpers import QUICK, TOYS, record, weights
from tests.toys import OBSERVATION_SPACES, Noise

COMPILED = {
    kind: model_class(algo, "compiled") for kind, algo in {PPO: "ppo", MaskablePPO: "maskable_ppo", A2C: "a2c"}.items()
}


@st.composite
def setups(draw):
    def pick(*values):
        return draw(st.sampled_from(values))

    widths = st.lists(st.integers(2, 40) | st.just(64), max_size=3)
    size = draw(st.integers(1, 5))
    observations = pick(*OBSERVATION_SPACES)
    actions = pick(spaces.Discrete(size + 1), spaces.MultiDiscrete([2, size + 1]), *[spaces.Box(-1, 2, (size,))] * 3)
    optimizer, optimizer_kwargs = pick(
        (torch.optim.Adam, {}),
        (torch.optim.Adam, {"weight_decay": 0.1, "betas": (0.5, 0.9)}),
        (torch.optim.AdamW, {}),
        (torch.optim.RMSprop, {"alpha": 0.9}),
        (RMSpropTFLike, {}),
    )
    policy = {
        "net_arch": {"pi": draw(widths), "vf": draw(widths)},
        "activation_fn": pick(torch.nn.Tanh, torch.nn.ReLU, torch.nn.ELU, torch.nn.Softplus),
        **draw(extractors()),
        "share_features_extractor": draw(st.booleans()),
        "ortho_init": draw(st.booleans()),
        "log_std_init": pick(-1.0, 0.0, 0.2),
        "optimizer_class": optimizer,
        # With a tiny epsilon, the sign of a gradient that is pure rounding would decide a whole step.
        "optimizer_kwargs": {"eps": 1e-3, **optimizer_kwargs},
    }
    options = {
        "n_steps": draw(st.integers(4, 12)),
        "gamma": pick(0.9, 1.0),
        "gae_lambda": pick(0.0, 0.8, 1.0),
        "ent_coef": pick(0.0, 0.1),
        "vf_coef": pick(0.1, 1.0),
        "max_grad_norm": pick(0.1, 100.0),
        "normalize_advantage": draw(st.booleans()),
        "learning_rate": pick(1e-4, 2e-3),
        "use_sde": isinstance(actions, spaces.Box) and draw(st.booleans()),
        "seed": draw(st.integers(0, 1000)),
    }
    if options["use_sde"]:
        policy.update({key: draw(st.booleans()) for key in ("full_std", "use_expln", "squash_output")})
        # Wide noise saturates tanh, where float32 can't recover the action.
        policy["log_std_init"] = -2.0 if policy["squash_output"] else policy["log_std_init"]
        options["sde_sample_freq"] = pick(-1, 2)
    algorithm = pick(PPO, PPO, A2C, PPO if isinstance(actions, spaces.Box) else MaskablePPO)
    if algorithm is not A2C:
        options.update(batch_size=pick(3, 8, 64), n_epochs=pick(1, 3), clip_range=pick(0.002, 0.2))
        if policy.get("features_extractor_kwargs") == {"kind": "batch_norm"}:
            options["batch_size"] = 64  # torch refuses a minibatch of one.
        options.update(clip_range_vf=pick(None, 0.005), target_kl=pick(None, None, 1e-4))
    if algorithm is MaskablePPO:
        # It has no gSDE, and would divide by the std of a minibatch of one.
        del options["use_sde"], policy["log_std_init"]
        options["batch_size"] = 64
    return algorithm, observations, actions, draw(st.integers(1, 3)), {**options, "policy_kwargs": policy}


def make_pair(setup):
    algorithm, observations, actions, n_envs, options = setup
    models = []
    for kind in (COMPILED[algorithm], algorithm):
        env = DummyVecEnv([lambda: Noise(observations, actions)] * n_envs)
        models.append(
            kind(
                "MultiInputPolicy" if isinstance(observations, spaces.Dict) else "MlpPolicy",
                env,
                device="cpu",
                **copy.deepcopy(options),
            )
        )
        models[-1].set_logger(Logger(None, []))
    return models


def collect(model, callback=None):
    _, callback = model._setup_learn(1000, callback)
    model.collect_rollouts(model.env, callback, model.rollout_buffer, model.n_steps)
    return model.rollout_buffer


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
@settings(max_examples=40)
@given(setups())
def test_losses_gradients_and_weights_match(setup):
    compiled, stock = make_pair(setup)
    for update in range(2):
        compiled.rollout_buffer = copy.deepcopy(collect(stock))
        for model in (compiled, stock):
            np.random.seed(update)
            model.train()
        assert_compiled(compiled)
        assert dict(compiled.logger.name_to_value) == pytest.approx(
            {key: float(value) for key, value in stock.logger.name_to_value.items()}, rel=2e-3, abs=2e-5, nan_ok=True
        )
        for ours, theirs in zip(compiled.policy.parameters(), stock.policy.parameters(), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
            # After a cut at the KL limit, SB3 still holds the gradients of the step before.
            if getattr(stock, "target_kl", None) is None:
                torch.testing.assert_close(ours.grad, theirs.grad, rtol=2e-3, atol=2e-5 * (1 + theirs.grad.abs().max()))


@pytest.mark.parametrize(("algorithm", "threads"), [(PPO, 1), (PPO, 3), (A2C, 2), (MaskablePPO, 1)])
def test_a_cnn_matches_on_any_number_of_threads(algorithm, threads, request):
    request.addfinalizer(lambda: torch.set_num_threads(1))
    policy = {"features_extractor_class": NatureCNN, "features_extractor_kwargs": {"features_dim": 40}}
    policy |= {
        "net_arch": [] if threads == 1 else [7],
        "optimizer_kwargs": {"eps": 1e-3},
        "optimizer_class": torch.optim.Adam,
    }
    options = {"n_steps": 7, "seed": 0, "policy_kwargs": policy} | (
        {} if algorithm is A2C else {"batch_size": 7, "n_epochs": 2}
    )
    torch.set_num_threads(threads)
    compiled, stock = make_pair((algorithm, spaces.Box(0, 255, (60, 45, 3), np.uint8), spaces.Discrete(3), 2, options))
    assert compiled.compile() == ([], [])
    ours, theirs = collect(compiled), collect(stock)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-5)
    compiled.rollout_buffer = copy.deepcopy(theirs)
    for model in (compiled, stock):
        np.random.seed(0)
        model.train()
    for ours, theirs in zip(compiled.policy.parameters(), stock.policy.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=2e-3, atol=2e-5)


class Spy(BaseCallback):
    def __init__(self):
        super().__init__()
        self.steps = []

    def _on_step(self):
        names = ("new_obs", "rewards", "dones", "infos", "actions", "clipped_actions", "values", "log_probs")
        names = self.locals.keys() & {*names, "obs_tensor", "n_steps", "action_masks"}
        self.steps.append(copy.deepcopy({name: self.locals[name] for name in names}))
        return True


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch")
@settings(max_examples=25)
@given(setups())
def test_acting_and_advantages_match(setup):
    compiled, stock = make_pair(setup)
    spies = Spy(), Spy()
    # The env ignores actions, so both see the same observations and rewards.
    ours, theirs = collect(compiled, spies[0]), collect(stock, spies[1])
    np.testing.assert_equal(ours.observations, theirs.observations)
    for name in ("episode_starts", "rewards", "values", "advantages", "returns"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-4, atol=2e-5)
    batch = next(ours.get())
    actions = batch.actions.long().flatten() if isinstance(stock.action_space, spaces.Discrete) else batch.actions
    stock.policy.set_training_mode(False)
    log_probs = stock.policy.evaluate_actions(batch.observations, actions, *batch[6:])[1]
    torch.testing.assert_close(batch.old_log_prob, log_probs, rtol=1e-3, atol=1e-3)
    for name, value in spies[1].steps[0].items():
        seen = spies[0].steps[0][name]
        assert (type(seen), np.shape(seen), getattr(seen, "dtype", 0)) == (
            type(value),
            np.shape(value),
            getattr(value, "dtype", 0),
        )
    observations = stock._last_obs
    np.testing.assert_allclose(
        *(model.predict(observations, deterministic=True)[0] for model in (compiled, stock)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("actions", "use_sde"),
    [(spaces.MultiDiscrete([3, 4]), False), (spaces.Box(-99, 99, (2,)), False), (spaces.Box(-99, 99, (2,)), True)],
)
def test_sampled_actions_have_sb3s_distribution(actions, use_sde):
    options = {"use_sde": use_sde, "seed": 0, "policy_kwargs": {"ortho_init": False, "log_std_init": -0.5}}
    compiled, stock = make_pair((PPO, spaces.Box(-2, 2, (3,)), actions, 1, options))
    observations = np.tile(np.float32([2, -2, 1]), (20_000, 1))
    noise = None
    if use_sde:
        compiled.n_envs = len(observations)
        noise = compiled._engine.function(compiled._new_noise)()
        stock.policy.reset_noise(len(observations))
    ours = compiled._engine.function(compiled._act_and_value)(observations, noise, None, None)[0]
    theirs = stock.predict(observations)[0]
    assert_compiled(compiled)
    np.testing.assert_allclose(ours.mean(axis=0), theirs.mean(axis=0), atol=0.04 * theirs.std())
    np.testing.assert_allclose(np.cov(ours.T), np.cov(theirs.T), atol=0.05 * theirs.var())


def test_the_same_seed_gives_the_same_weights(zoo):
    first, again, other = (weights(zoo.train(f"{QUICK} --seed {seed}") / "CartPole-v1.zip") for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_both_engines_log_the_same_metrics(zoo, algo):
    line = (
        f"--algo {algo} --env Pendulum-v1 -n 512 --log-interval 1 -params n_envs:1 n_steps:64 callback:{TOYS}:Counter"
    )
    runs = [zoo.train(f"{line} --engine {engine} --eval-episodes 1") for engine in ("compiled", "sb3")]
    assert [record(run)["setup"]["engine"] for run in runs] == ["compiled", "sb3"]
    compiled, stock = (
        {key: value.steps.tolist() for key, value in logged_metrics(RunDir(run)).items()} for run in runs
    )
    assert compiled == stock


@pytest.mark.parametrize(
    ("setting", "name"), [("optimizer_class:torch.optim.SGD", "SGD"), ("optimizer_kwargs.amsgrad:true", "Adam")]
)
def test_an_optimiser_with_no_kernel_takes_its_own_step(zoo, setting, name):
    assert f"compiled, but torch runs {name}.step" in zoo(f"train {QUICK} policy_kwargs.{setting}").err


def test_a_failure_to_compile_falls_back(zoo, monkeypatch):
    def fail(kernels, say):
        if kernels:
            raise OSError("no executable memory")

    monkeypatch.setattr("rl_zoo.algos.learner.warm_up", fail)
    assert "Engine: sb3, because compiling failed (OSError: no executable memory)" in zoo(f"train {QUICK}").err


def test_the_default_command_solves_cartpole(zoo):
    run = zoo.train("--algo ppo --env CartPole-v1 --seed 0")
    assert record(run)["setup"]["engine"] == "compiled"
    assert zoo.json(f"evaluate {run}")["mean_return"] == 500
    assert zoo.json(f"evaluate {zoo.train(f'{QUICK} learning_rate:0')} --stochastic")["mean_return"] < 50
