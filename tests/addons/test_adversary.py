import contextlib
import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from PIL import Image
from stable_baselines3 import PPO

from rl_zoo.addons.adversary import AdversarySeat
from rl_zoo.addons.disturbance import Disturbed, choices_for, perturb
from rl_zoo.cli.evaluate import read_grid
from rl_zoo.envs.physics import describe_robot, push, scale_parameter
from rl_zoo.envs.registry import find_spec
from rl_zoo.envs.vector.local import LocalVecEnv
from tests.helpers import QUICK, assert_resumes_exactly, record, weights
from tests.resume_cases import fingerprint

BULLET = "--env InvertedPendulumBulletEnv-v0 --max-episode-steps 30"
PENDULUM = "--env Pendulum-v1 --env-kwargs max_episode_steps:20"


def test_a_disturbance_is_bounded_by_its_strength():
    generator = np.random.default_rng(0)
    box = spaces.Box(np.float32([-2, 0, -np.inf]), np.float32([2, 1, np.inf]))
    shifted = perturb(box, np.float32([[0, 0.95, 7]]), np.float32([[-1, 1, 0.5]]), 0.2, generator)
    assert shifted[0] == pytest.approx([-0.4, 1, 7.1])

    mixed = spaces.Dict(
        screen=spaces.Box(0, 255, (1, 2), np.uint8), level=spaces.Discrete(3), x=spaces.Box(-1, 1, (1,))
    )
    values = {"screen": np.uint8([[[5, 100]]]), "level": np.array([2]), "x": np.float32([[0]])}
    assert choices_for(mixed).shape == (3,)
    shifted = perturb(mixed, values, np.float32([[-1, 1, 1]]), 0.1, generator)
    assert (shifted["screen"].tolist(), shifted["level"], shifted["x"]) == ([[[0, 113]]], 2, pytest.approx(0.1))

    replaced = perturb(spaces.Discrete(2), np.zeros(4000, int), np.ones(4000, int), 0.25, generator)
    assert replaced.mean() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("target", ["action", "observation"])
def test_the_adversary_sees_the_truth_and_gets_the_opposite_reward(target):
    class Agent:
        def predict(self, observations):
            self.seen = observations
            return np.float32([[0.5]]), None

    agent, reference = Agent(), gym.make("Pendulum-v1")
    disturbed = Disturbed(
        LocalVecEnv([lambda: gym.make("Pendulum-v1", max_episode_steps=3)]), target, 0.1, None, None, 0
    )
    seat = AdversarySeat(disturbed, agent)
    disturbed.choose = seat.chosen
    seat.seed(3)
    truths = [reference.reset(seed=3)[0]]
    seat.reset()
    for _ in range(3):
        observation, reward, *_ = reference.step(np.float32([0.5 - 0.2 * (target == "action")]))
        truths.append(observation)
        seen, rewards, dones, infos = seat.step(-np.ones((1, *seat.action_space.shape), np.float32))
        assert (infos[0]["terminal_observation"] if dones[0] else seen[0]) == pytest.approx(observation)
        assert rewards[0] == pytest.approx(-reward)
    shift = np.array([0.1, 0.1, 0.8]) * (target == "observation")
    assert agent.seen[0] == pytest.approx(np.maximum(truths[2] - shift, [-1, -1, -8]), abs=1e-6)


def test_pushes_and_masses_obey_newton():
    def speed_after_push(factor):
        with contextlib.closing(gym.make(find_spec("InvertedPendulumBulletEnv-v0")).unwrapped) as env:
            env.reset(seed=0)
            parts, weight = describe_robot(env)
            scale_parameter(env, "mass", factor)
            env.reset(seed=0)
            push(env, "cart", [30.0, 0, 0])
            env.step(np.zeros(1))
            cart, pole = (env.robot.parts[name] for name in ("cart", "pole"))
            masses = [env._p.getDynamicsInfo(p.bodies[p.bodyIndex], p.bodyPartIndex)[0] for p in (cart, pole)]
            momentum = np.dot(masses, [cart.speed()[0], pole.speed()[0]])
            assert describe_robot(env) == (parts, pytest.approx(weight * factor))
            return momentum, cart.speed()[0], env.scene.timestep

    (momentum, speed, seconds), (_, slower, _) = speed_after_push(1), speed_after_push(2)
    assert momentum == pytest.approx(30 * seconds, rel=0.1)
    assert slower == pytest.approx(speed / 2, rel=0.1)


def test_parameters_scale_in_each_kind_of_env():
    cart = gym.make("CartPole-v1").unwrapped
    for name, factor in (("mass", 2), ("length", 3)):
        scale_parameter(cart, name, factor)
    assert (cart.total_mass, cart.polemass_length) == pytest.approx((2.2, 0.2 * 1.5))

    hopper = gym.make("Hopper-v5").unwrapped
    masses, frictions = hopper.model.body_mass.copy(), hopper.model.geom_friction.copy()
    for name in ("mass.torso", "friction"):
        scale_parameter(hopper, name, 2)
    hopper.reset()
    assert hopper.model.body_mass.tolist() == (masses * [1, 2, 1, 1, 1]).tolist()
    assert hopper.model.geom_friction.tolist() == (2 * frictions).tolist()

    with contextlib.closing(gym.make(find_spec("HopperBulletEnv-v0")).unwrapped) as walker:
        walker.reset(seed=0)
        foot = walker.robot.parts["foot"]
        link = foot.bodies[foot.bodyIndex], foot.bodyPartIndex
        before = walker._p.getDynamicsInfo(*link)[1]
        scale_parameter(walker, "friction.foot", 0.5)
        walker.reset()
        assert walker._p.getDynamicsInfo(*link)[1] == pytest.approx(before / 2)
        assert describe_robot(walker)[0][0] == "torso"


@pytest.mark.parametrize(
    "task",
    [
        f"{BULLET} -params addons:adversary addons.adversary.target:force addons.adversary.turn:2",
        "-params normalize:true frame_stack:2 addons:adversary addons.adversary.strength:0.3",
    ],
)
def test_both_players_resume_exactly(zoo, task):
    flags = f"{QUICK} {task} -n 192 --resume-interval 0"
    whole, resumed = assert_resumes_exactly(zoo, flags, crash_at=110, resume_from=96)
    assert torch.equal(*(weights(run / "best_model.adversary.zip") for run in (whole, resumed)))


def test_an_adversary_learns_to_hurt_and_can_be_switched_off(zoo):
    task = f"{QUICK} --eval-freq -1"
    plain = zoo.train(f"{task} -n 3000 -params n_steps:64 n_epochs:8 batch_size:64 learning_rate:3e-3")
    run = zoo.train(f"-i {plain} --seed 0 -n 2500 --eval-freq -1 -params addons:adversary addons.adversary.strength:1")
    with (run / "progress.csv").open() as file:
        returns = [float(row["adversary/ep_rew_mean"]) for row in csv.DictReader(file) if row["adversary/ep_rew_mean"]]
    # With full control it is a player who wants the pole to fall, which takes nine or ten steps at best.
    assert returns[0] < -15 < returns[-1]
    adversary = PPO.load(run / "CartPole-v1.adversary.zip")
    assert (adversary.num_timesteps, adversary.action_space) == (record(run)["steps"] - 128, spaces.Discrete(2))
    assert zoo.json(f"evaluate {plain}")["mean_return"] > 50
    assert zoo.json(f"evaluate {plain} --adversary-from {run}")["mean_return"] < 12
    assert zoo.json(f"evaluate {run} --adversary")["mean_return"] < 12
    zoo.refuses(f"evaluate {plain} --adversary", "has no adversary")
    zoo.refuses(f"evaluate {zoo.train(f'{task} {PENDULUM}')} --adversary-from {run}", "does not fit")

    off = zoo.train(f"{QUICK} addons:adversary addons.adversary.strength:0")
    assert fingerprint(off) == fingerprint(zoo.train(QUICK))


def test_a_grid_is_scored_and_drawn(zoo):
    run = zoo.train(f"{QUICK} addons:adversary addons.adversary.target:observation {PENDULUM}")
    cells = zoo.json(f"evaluate {run} --episodes 2 --grid mass:1,3 g:0.5,1")["grid"]
    assert [cell["multiples"] for cell in cells] == [{"mass": m, "g": g} for m in (1, 3) for g in (0.5, 1)]
    weaker = zoo.json(f"evaluate {run} --episodes 2 --env-kwargs g:5.0")
    assert cells[0]["mean_return"] == weaker["mean_return"] != cells[2]["mean_return"]
    assert Image.open(run / "robustness.png").width > 500
    assert "result" in zoo(f"evaluate {run} --episodes 1 --grid l:2 --adversary -o map.svg").out
    assert "l (multiple)" in Path("map.svg").read_text()
    zoo.refuses(f"evaluate {run} --grid friction:2", "no such parameter", "mass")
    zoo.refuses(f"evaluate {run} --grid mass:0,5", "above 0")
    zoo.refuses(f"evaluate {run} --grid 1,2", "one or two parameters")
    assert read_grid(["mass=[0.5,", "1e1]", "mass.pole:", "2", "3"]) == {"mass": [0.5, 10], "mass.pole": [2, 3]}


def test_what_cannot_work_is_refused_first(zoo):
    zoo.refuses("train --algo dqn -params addons:adversary", "both players are PPO")
    line = "train -params addons:adversary addons.adversary"
    zoo.refuses(f"{line}.target:force", "needs a PyBullet robot")
    zoo.refuses(f"{line}.strength:2", "a probability")
    zoo.refuses(f"{line}.body:pole", "target: force")
    zoo.refuses(f"{line}.body:pol addons.adversary.target:force {BULLET}", "Did you mean 'pole'")
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    "env", ["FrozenLake-v1", "MiniGrid-Empty-5x5-v0 -params env_wrapper:minigrid.wrappers.ImgObsWrapper"]
)
def test_discrete_and_image_observations_are_disturbed(zoo, env):
    run = zoo.train(f"{QUICK} addons:adversary addons.adversary.target:observation -n 64 --env {env}")
    assert "adversary/" in (run / "progress.csv").read_text()
    assert zoo.json(f"evaluate {run} --adversary --episodes 2")["episodes"] == 2
