"""A callback that changes the model has the same effects on stock SB3 and on the compiled engine."""

import copy
import itertools
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.compiler.reads import Reads
from tests.algos.engines import assert_compiled, model_class
from tests.algos.networks import Mixed
from tests.algos.user_changes import CHANGES, Meddler
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly, record
from tests.toys import Noise

STEPS = 56
MEDDLER = f"{Path(__file__).with_name('user_changes.py')}:Meddler"
ON_POLICY, Q_LEARNERS, ACTOR_CRITICS = ("ppo", "a2c", "maskable_ppo"), ("dqn", "qrdqn"), ("sac", "td3", "tqc", "ddpg")
ONLY_FOR = {
    "patch_rollout_buffer": [ON_POLICY],
    "patch_replay_buffer": [Q_LEARNERS, ACTOR_CRITICS],
    # With a `tau` of 1, SB3's own update of a tied target would zero both networks.
    "tie_target_to_online": [ACTOR_CRITICS],
    # These reorder the parameters, which breaks SB3's own update of a target network.
    "prune_weights": [ON_POLICY],
    "parametrize": [ON_POLICY],
    "fix_the_temperature": [("sac", "tqc")],
}
MOMENTS = ("start", "step", "rollout_end", "rollout_start")


def cases():
    """Each change on each family. The family's algorithms, and the moments, take turns."""
    for row, name in enumerate(CHANGES):
        for column, family in enumerate(ONLY_FOR.get(name, [ON_POLICY, Q_LEARNERS, ACTOR_CRITICS])):
            yield name, family[row % len(family)], MOMENTS[(row // 4 + row + column) % len(MOMENTS)]
    rows = ("replace_parameter", "add_parameter_group", "clear_optimizer_state", "forward_hook", "freeze_and_unfreeze")
    yield from itertools.product((*rows, "patch_rollout_buffer", "patch_acting"), ["ppo"], MOMENTS)


class SameDraws(Meddler):
    """The engines draw on-policy actions differently, so each update gets the same ones in their place."""

    def _on_rollout_end(self):
        if hasattr(self.model, "rollout_buffer"):
            np.random.seed(self.num_timesteps)
            self.buffer.actions[:] = np.random.randint(2, size=self.buffer.actions.shape)
            self.buffer.log_probs[:] = -1.5
            getattr(self.buffer, "action_masks", np.zeros(1))[:] = 1
        super()._on_rollout_end()

    def _on_step(self):
        if "values" in self.locals:
            self.seen.append(self.locals["values"].item())
        return super()._on_step()


def make(algo, engine, observations=None, **options):
    spec = ALGORITHMS[algo]
    policy = {"net_arch": [8], "optimizer_class": torch.optim.Adam, "optimizer_kwargs": {"eps": 1e-2}}
    policy |= {"n_quantiles": 4} if algo in ("qrdqn", "tqc") else {}
    settings = {"n_steps": 8, "batch_size": 8, "n_epochs": 2}
    if spec.replays:
        settings = {"learning_starts": 4, "train_freq": 4, "batch_size": 8, "buffer_size": 64}
        settings |= {"target_update_interval": 6} if algo in Q_LEARNERS else {}
    settings = {key: value for key, value in settings.items() if key in spec.defaults()}
    settings |= {"learning_rate": 0.01, **options, "policy_kwargs": policy | options.get("policy_kwargs", {})}
    actions = spaces.Box(-1, 1, (2,)) if spaces.Box in spec.actions else spaces.Discrete(3)
    env = DummyVecEnv([lambda: Noise(observations or spaces.Box(-2, 2, (4,)), actions)])
    policy_name = spec.default_policy(env.observation_space) if isinstance(observations, spaces.Dict) else "MlpPolicy"
    model = model_class(algo, engine)(policy_name, env, seed=0, device="cpu", **settings)
    model.set_logger(Logger(None, []))
    return model


def learned(model, callback):
    model.learn(STEPS, callback, log_interval=None)
    optimizer = callback.optimizer
    counts = [float(optimizer.state.get(part, {}).get("step", 0)) for part in optimizer.param_groups[0]["params"]]
    return model.policy.state_dict(), counts, torch.tensor(callback.seen, dtype=torch.float64)


def assert_same_effects(name, algo, moment, engine="compiled", **options):
    stock = learned(make(algo, "stock", **options), SameDraws(name, moment))
    model = make(algo, engine, **options)
    if engine == "compiled":
        model.compile()
    torch.testing.assert_close(learned(model, SameDraws(name, moment)), stock, rtol=1e-3, atol=1e-4)
    return model


@pytest.mark.parametrize(("name", "algo", "moment"), sorted(set(cases())))
def test_a_change_has_the_effect_that_it_has_in_sb3(name, algo, moment):
    reason, fallbacks = CHANGES[name][1], assert_same_effects(name, algo, moment)._engine.fallbacks
    assert all(reason and reason in found for found in fallbacks), fallbacks


def test_the_engine_returns_once_a_change_is_undone():
    model = assert_same_effects("hook_for_a_while", "ppo", "step")
    assert model._engine.fallbacks
    assert model.compile() == ([], [])


@pytest.mark.parametrize("algo", ["dqn", "qrdqn"])
def test_on_torch_our_q_learners_act_through_the_policy(algo):
    assert_same_effects("patch_acting", algo, "step", "torch")


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize("name", ["forward_hook", "replace_data", "freeze_and_unfreeze"])
def test_a_change_to_a_cnn(algo, name, monkeypatch):
    monkeypatch.setattr(Meddler, "layers", property(lambda c: next(
        module.cnn for module in c.model.policy.modules() if isinstance(module, NatureCNN)
    )))  # fmt: skip
    cnn = {"features_extractor_class": NatureCNN, "features_extractor_kwargs": {"features_dim": 8}}
    pictures = spaces.Box(0, 255, (1, 36, 36), np.uint8)
    assert_same_effects(name, algo, "step", observations=pictures, policy_kwargs=cnn, learning_rate=1e-3)


@pytest.mark.parametrize("options", [{}, {"use_sde": True}, {"use_sde": True, "sde_sample_freq": 3}])
def test_torch_draws_the_same_actions_as_sb3_in_a_rollout_that_it_takes_over(options):
    ours, stock = (
        make("ppo", engine, **options).learn(24, Meddler("forward_hook", "rollout_start", at=0))
        for engine in ("compiled", "stock")
    )
    torch.testing.assert_close(ours.policy.state_dict(), stock.policy.state_dict(), rtol=0, atol=1e-6)


def test_a_new_log_std_sets_the_very_next_action():
    class Quieten(Meddler):
        def _on_step(self):
            mode = self.model.policy.predict(self.model._last_obs, deterministic=True)[0]
            self.seen.append(np.allclose(self.locals["clipped_actions"], mode, atol=1e-5))
            if self.num_timesteps == 3:
                self.model.policy.log_std = torch.nn.Parameter(torch.full((2,), -20.0))
            return True

    callback = Quieten(None, "never")
    make("ppo", "compiled").learn(8, callback)
    assert callback.seen == [False] * 3 + [True] * 5


def test_a_callback_can_ask_for_new_gsde_noise():
    class Redraw(Meddler):
        def _on_step(self):
            self.seen.append(self.model.policy.action_dist.exploration_mat.sum().item())
            if self.num_timesteps == 3:
                self.model.policy.reset_noise()
            return True

    callback = Redraw(None, "never")
    make("ppo", "compiled", use_sde=True).learn(8, callback)
    assert [len(list(run)) for _, run in itertools.groupby(callback.seen)] == [3, 5]


@pytest.mark.parametrize(
    ("algo", "kind", "method"),
    [
        ("ppo", ActorCriticPolicy, "evaluate_actions"),
        ("ppo", PPO, "train"),
        ("dqn", DQN, "train"),
        ("dqn", DQN, "predict"),
    ],
)
def test_a_method_patched_on_sb3s_class_runs(algo, kind, method, monkeypatch):
    def patch(callback):
        monkeypatch.setattr(kind, method, callback.counted(getattr(kind, method)))

    monkeypatch.setitem(CHANGES, "patch", (patch, None))
    original, counts = getattr(kind, method), []
    for engine in ("compiled", "stock"):
        setattr(kind, method, original)
        make(algo, engine).learn(16, callback := Meddler("patch"))
        counts.append(callback.seen)
    assert counts[0] == counts[1] != []


def test_a_frozen_dueling_layer_stays_as_it_is():
    model = make("dqn", "compiled")
    model.extend({"dueling": True})
    first, last = model.q_net.q_net[::2]
    before = copy.deepcopy([first, last.requires_grad_(False)])
    model.learn(16)
    assert not torch.equal(first.weight, before[0].weight)
    torch.testing.assert_close(last.weight, before[1].weight, rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    "quick", [QUICK, f"--algo sac --env Pendulum-v1 {QUICK_REPLAY} learning_starts:16 train_freq:1"]
)
def test_a_run_with_no_code_of_the_users_is_not_watched_as_it_goes(zoo, quick, monkeypatch):
    checks, are_unchanged = [], Reads.are_unchanged
    monkeypatch.setattr(Reads, "are_unchanged", lambda reads: checks.append(0) or are_unchanged(reads))
    counts = []
    for steps in (128, 512):
        checks.clear()
        zoo(f"train {quick} -n {steps}")
        counts.append(len(checks))
    assert counts[0] == counts[1] > 0


def test_a_callback_sees_the_policy_in_evaluation_mode():
    class Look(Meddler):
        def _on_step(self):
            values = self.model.policy.predict_values(self.locals["obs_tensor"])
            self.model.policy.get_distribution(self.locals["obs_tensor"])
            self.seen.append(torch.allclose(values, self.locals["values"], atol=1e-5))
            return True

    extractor = {"features_extractor_class": Mixed, "features_extractor_kwargs": {"kind": "batch_norm"}}
    model = make("ppo", "compiled", policy_kwargs=extractor).learn(24, callback := Look(None, "never"))
    assert callback.seen == [True] * 24
    assert model.policy.features_extractor.extra.num_batches_tracked == 6
    assert_compiled(model)


def flags(quick, name, moment):
    return f"""{quick} "callback:[{{'{MEDDLER}': {{'change': '{name}', 'moment': '{moment}'}}}}]" """


def test_a_run_says_and_records_when_torch_took_over(zoo):
    result = zoo(f"train {flags(QUICK, 'forward_hook', 'step')}")
    ((reason, step),) = record("logs/ppo/CartPole-v1_1")["torch_fallbacks"].items()
    assert result.err.count(f"Engine: torch takes over at step {step}, because {reason}.") == 1
    assert (step, reason.split(",")[0]) == (20, "user_changes.py")


@pytest.mark.parametrize("quick", [QUICK, f"--algo sac --env Pendulum-v1 {QUICK_REPLAY}"])
def test_a_run_that_torch_took_over_resumes_exactly(zoo, quick):
    line = f"{flags(quick, 'gradient_hook', 'start')} --save-freq 80"
    assert_resumes_exactly(zoo, line, crash_at=110, resume_from=96 if quick == QUICK else 80)
