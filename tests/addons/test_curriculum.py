import csv
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import rl_zoo
from tests.helpers import ROOT, assert_resumes_exactly

PPO = "--seed 0 --eval-episodes 2 --final-episodes 2 -params n_envs:2 n_steps:20 batch_size:20 n_epochs:1"


class Stairs(gym.Env):
    """Five steps, each of which pays the present height."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self):
        self.height, self.count = 100.0, 100

    @property
    def depth(self):
        return 1

    def set_height(self, height):
        self.height = height

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        info = {"count": len(range(self.count)), "cost": 10 - self.height}
        return np.float32(self.np_random.random(1)), self.height, False, self.t == 5, info


def vector(num_envs):
    return gym.vector.SyncVectorEnv([Stairs] * num_envs)


def flags(course, env="Stairs", more=""):
    Path("course.yml").write_text(f"default:\n  addons:\n    - curriculum: {course}\n")
    env = f"{__file__}:{env}" if env in globals() else env
    return f"--env {env} -conf course.yml -n 200 {more} {PPO}"


def column(run, name="r"):
    return [float(row[name]) for row in csv.DictReader((run / "0.monitor.csv").read_text().splitlines()[1:])]


@pytest.mark.parametrize(("name", "more"), [("height", ""), ("set_height", "--vec-env subproc")])
def test_a_schedule_moves_between_episodes_and_evaluation_stays_fixed(zoo, name, more):
    run = zoo.train(flags(f"{{{name}: {{schedule: [[0, 0.0], [1e2, 10]]}}}}", more=more))
    # An episode begins within the last step of the one before, and so with the value from before that step.
    expected = [5 * min(max(10 * episode - 2, 0) / 10, 10) for episode in range(20)]
    assert column(run) == pytest.approx(expected)
    assert set(np.load(run / "evaluations.npz")["results"].ravel()) == {500}
    assert rl_zoo.load(run).evaluate(2).returns == [500, 500]
    assert f"curriculum/{name}" in (run / "progress.csv").read_text()


def test_a_whole_number_stays_whole(zoo):
    run = zoo.train(flags("{count: {schedule: {0: 1, 100: 4}}}", more="--metrics count:last"))
    assert sorted(set(column(run, "count"))) == [1, 2, 3, 4]


@pytest.mark.parametrize("rule", ["threshold: [5, 10, 16]", "threshold: [45, 40, 34], metric: 'min:cost'"])
def test_levels_step_up_by_the_episodes_of_the_present_level(zoo, rule):
    result = zoo(
        f"train {flags(f'{{height: {{levels: [1, 2, 3, 4], window: 4, {rule}}}}}', more='--metrics cost:sum')}"
    )
    assert column(Path("logs/ppo/Stairs_1")) == [5] * 3 + [10] * 3 + [15] * 14
    assert "height is 2 from step 20" in result.err and "height got no further than 3" in result.err


@pytest.mark.parametrize("env", ["Stairs", "vector"])
def test_an_adversary_trains_at_the_present_level(zoo, env):
    line = flags("{height: {levels: [1, 2], threshold: 5, window: 2}}\n    - adversary", env, "--log-interval 1")
    rows = csv.DictReader((zoo.train(line) / "progress.csv").read_text().splitlines())
    returns = [-float(row["adversary/ep_rew_mean"]) for row in rows if row["adversary/ep_rew_mean"]]
    # A mean over all its episodes, of which those that were open at the step up paid 5.
    assert 9 < returns[-1] <= 10


class Summit(Stairs):
    """It reports a success, in every other episode, and nothing of a failure."""

    episodes = 0

    def step(self, action):
        *step, _ = super().step(action)
        self.episodes += self.t == 5
        return *step, {"is_success": True} if self.t == 5 and self.episodes % 2 == 0 else {}


def test_levels_by_success_need_an_env_that_reports_it(zoo):
    course = "{height: {levels: [1, 2, 3], threshold: [0.5, 0.6], window: 4, metric: success}}"
    zoo.refuses(f"train {flags(course)}", "none of 4 episodes", "is_success")
    assert "height got no further than 2" in zoo(f"train {flags(course, 'Summit')}").err


def test_an_env_that_is_a_vector_gets_its_values(zoo):
    returns = column(zoo.train(flags("{height: {levels: [1, 2], threshold: 5, window: 2}}", "vector")))
    assert (returns[0], returns[-1]) == (5, 10)


@pytest.mark.parametrize(
    ("env", "course", "more"),
    [
        ("Stairs", "{height: {levels: [1, 2, 3, 4, 5, 6], threshold: 0, window: 7}}", "--n-workers 2"),
        ("CartPole-v1", "{force_mag: {schedule: [[0, 30], [200, 5]]}}", ""),
        ("LunarLander-v3", "{gravity: {schedule: [[0, -11], [600, -8]]}}", "-n 600"),
    ],
)
def test_a_curriculum_resumes_exactly(zoo, env, course, more):
    at = 400 if "-n 600" in more else 80
    whole, resumed = assert_resumes_exactly(
        zoo, flags(course, env, f"{more} --save-freq {at}"), crash_at=at + 60, resume_from=at
    )
    assert column(whole) == column(resumed)


def test_a_compiled_env_follows_too(zoo):
    env = f"{ROOT}/examples/inventory.py:Inventory"
    runs = [zoo.train(flags(f"{{holding_cost: {{schedule: [[0, {cost}]]}}}}", env, "-n 400")) for cost in (0.0, 50.0)]
    assert max(column(runs[1])) < min(column(runs[0]))


@pytest.mark.parametrize(
    ("course", "words"),
    [
        ("{}", "name an attribute"),
        ("{heigth: {schedule: [[0, 1]]}}", "Did you mean 'height'"),
        ("{depth: {schedule: [[0, 1]]}}", "can't be set"),
        ("{height: [1, 2]}", "expected {schedule"),
        ("{height: {schedule: [1, 2]}}", "[step, value] points"),
        ("{height: {schedule: [[0, [1]], [2]]}}", "[step, value] points"),
        ("{height: {schedule: [[5, 1], [5, 2]]}}", "must rise"),
        ("{height: {levels: [1, 2]}}", "levels with a threshold"),
        ("{height: {levels: [1, 2], treshold: 1}}", "Did you mean 'threshold'"),
        ("{height: {levels: [1, 2], threshold: [1, 2]}}", "one for each of the 1"),
        ("{height: {levels: [1, 2], threshold: 1, metric: cost}}", "not one of"),
    ],
)
def test_a_mistake_is_refused(zoo, course, words):
    zoo.refuses(f"train {flags(course)}", "course.yml, line 2", words)
