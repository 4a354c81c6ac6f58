import csv
import itertools
import json
import math
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO, TD3

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.yaml_io import Document
from rl_zoo.population import evolution
from rl_zoo.population.mutation import choose_parents, mutation_space, perturb
from rl_zoo.population.shared_replay import SharedReplay, gathering_chances
from tests.helpers import QUICK, QUICK_REPLAY, TOYS, Crash, record, wait_for, weights
from tests.resume_cases import fingerprint
from tests.search.test_sweep import Cluster

PBT = f"evolve {QUICK} normalize:true -n 288 --size 3 --rounds 3"
SHARED = f"evolve --kind shared-replay --size 3 --rounds 4 {QUICK_REPLAY} policy_kwargs.net_arch:[8] -n 256"
SHORT_PENDULUM = "--env Pendulum-v1 --env-kwargs max_episode_steps:20"
RUN = Path("logs/ppo/CartPole-v1_1")


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def everything(run):
    members = [fingerprint(member) for member in sorted(run.glob("members/*"))]
    with np.load(run / "evaluations.npz") as saved:
        evaluations = saved["results"].tolist()
    return (
        members,
        evaluations,
        table(run / "lineage.csv"),
        [weights(path).tolist() for path in sorted(run.glob("*.zip"))],
    )


@pytest.fixture(scope="module")
def unbroken():
    """What `PBT` leaves when nothing disturbs it, worked out by the first test that asks."""
    found = []

    def get(zoo):
        if not found:
            zoo(f"{PBT} -f unbroken")
            found.append(everything(Path("unbroken/ppo/CartPole-v1_1")))
        return found[0]

    return get


def test_weak_members_copy_strong_ones_and_the_best_is_an_ordinary_run(zoo):
    zoo(PBT)
    rows = table(RUN / "lineage.csv")
    rounds = [rows[:3], rows[3:6], rows[6:]]
    assert (rows[0]["learning_rate"], rows[0]["gamma"]) == ("lin_0.001", "0.98")
    copies = [(before, row) for before, now in itertools.pairwise(rounds) for row in now]
    copies = [(before, row) for before, row in copies if row["parent"] != row["member"]]
    assert copies
    for before, row in copies:
        scores = [float(part["score"]) for part in before]
        assert (scores[int(row["parent"])], scores[int(row["member"])]) == (max(scores), min(scores))
        assert row["learning_rate"] != before[int(row["parent"])]["learning_rate"]
    for row in rounds[-1]:
        member = RUN / "members" / row["member"]
        model = PPO.load(member / "CartPole-v1.zip")
        assert (model.num_timesteps, model.gamma, model.ent_coef) == (96, float(row["gamma"]), float(row["ent_coef"]))
        assert model.lr_schedule(1) == float(row["learning_rate"].removeprefix("lin_"))
        assert model.clip_range(1) == float(row["clip_range"].removeprefix("lin_"))
    (best,) = (row for row in rounds[-1] if row["leads_to_best"] == "True")
    champion = RUN / "members" / best["member"]
    assert float(best["score"]) == max(float(row["score"]) for row in rounds[-1])
    assert torch.equal(weights(RUN / "CartPole-v1.zip"), weights(champion / "CartPole-v1.zip"))
    # A member's own evaluations are those of its ancestors.
    ancestry = [float(row["score"]) for row in rows if row["leads_to_best"] == "True"]
    assert np.load(champion / "evaluations.npz")["results"].mean(axis=1).tolist() == ancestry

    assert [(row["status"], row["steps"]) for row in zoo.json("runs logs")] == [("finished", 288)]
    assert zoo.json(f"evaluate {RUN} --episodes 2 --seed 0") == zoo.json(f"evaluate {champion} --episodes 2 --seed 0")
    assert "Episode 1" in zoo("enjoy --no-render --load-best --episodes 1").out
    assert (RUN / "lineage.png").exists()
    assert "already finished" in zoo(PBT).err
    zoo(f"evolve --resume {RUN} -n 384")
    assert table(RUN / "lineage.csv")[-1]["total_steps"] == "384"


def test_a_copy_learns_with_its_own_noise_and_discount(zoo):
    Path("space.yml").write_text("noise_std: {low: 0.1, high: 1}\ngamma: {low: 0.1, high: 0.9}\n")
    flags = f"{QUICK_REPLAY} noise_type:normal n_envs:2 n_steps:2 policy_kwargs.net_arch:[8] {SHORT_PENDULUM}"
    zoo(f"evolve --algo td3 {flags} -n 256 --size 2 --rounds 2 --search-space space.yml --save-replay-buffer")
    run = Path("logs/td3/Pendulum-v1_1")
    (row,) = (row for row in table(run / "lineage.csv") if row["parent"] != row["member"])
    model = TD3.load(run / "members" / row["member"] / "Pendulum-v1.zip")
    model.load_replay_buffer(run / "members" / row["member"] / "replay_buffer.pkl")
    assert model.action_noise.noises[1]._sigma.tolist() == [float(row["noise_std"])]
    assert (model.replay_buffer.gamma, model.replay_buffer.pos) == (float(row["gamma"]), 64)


def test_evolution_goes_on_exactly_wherever_it_is_killed(zoo, unbroken):
    def die(*_):
        raise Crash

    def die_in_copy(parent, child):
        (child.path / "run.json").unlink()
        raise Crash

    line = f"{PBT} --resume-interval 0"
    for name, fault in (("write_evaluations", die), ("inherit", die_in_copy)):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
            patch.setattr(evolution, name, fault)
            zoo(line)
    zoo.crash(line, at_step=80)
    assert zoo.json("runs logs")[0]["status"] == "interrupted"
    assert "in round 3" in zoo(f"train --resume {RUN}").err
    assert everything(RUN) == unbroken(zoo)


def test_processes_and_a_sweep_give_the_same_population(zoo, unbroken):
    process = zoo.start(f"{PBT} --n-jobs 2")
    wait_for(lambda: record(RUN).get("steps"))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    assert "evolve --resume" in process.output()
    assert "Traceback" not in process.output()
    Path("grid.yml").write_text("variants:\n  single:\n  pbt: {population: {size: 3, rounds: 3}}\n")
    zoo(f"{PBT} --n-jobs 2")
    zoo(f"sweep grid.yml {QUICK} normalize:true -n 288 -f swept")
    assert everything(RUN) == everything(Path("swept/ppo/CartPole-v1_2")) == unbroken(zoo)
    assert "ppo pbt" in zoo("report swept -o report").out


def test_members_train_on_dask(zoo):
    cluster = Cluster(zoo)
    cluster.add_worker("--no-nanny")
    line = f"evolve {QUICK} -n 64 --size 2 --rounds 1"
    zoo(f"{line} --scheduler {cluster.address}")
    zoo(f"{line} -f here")
    assert everything(RUN) == everything(Path("here/ppo/CartPole-v1_1"))


def test_a_member_that_diverges_is_replaced(zoo):
    Path("space.yml").write_text("learning_rate: [1e38]\n")
    result = zoo.attempt(f"evolve {QUICK} -n 256 --size 2 --rounds 2 --search-space space.yml")
    assert result.code == 0, result.err
    assert [(row["parent"], row["score"] == "") for row in table(RUN / "lineage.csv")] == [
        ("0", False),
        ("1", True),
        ("0", False),
        ("0", True),
    ]


def test_selection_is_by_truncation():
    generator = np.random.default_rng(0)
    parents = np.array([choose_parents([5, 1, 8, 3, None, 7, 4, 6], generator) for _ in range(40)])
    assert [sorted(set(column)) for column in parents.T] == [[0], [2, 5], [2], [3], [2, 5], [5], [6], [7]]
    assert choose_parents([2, 2, 2], generator) == [0, 1, 2]


def test_perturbation_scales_steps_or_draws_anew():
    entries = {"gamma": {"low": 0.5, "high": 0.999, "log": "one_minus"}, "n_epochs": {"low": 1, "high": 2}}
    config = RunConfig(hyperparams={"n_timesteps": 100})
    space = mutation_space(config, Document("space", {**entries, "batch_size": [8, 16, 32, 64]}), ())
    generator = np.random.default_rng(0)
    gammas, epochs, sizes = (
        np.array([part.value(perturb(part, part.param(start), generator)) for _ in range(600)])
        for part, start in zip(space, (0.9, 1, 16), strict=True)
    )
    for share in (np.isclose(gammas, 0.92).mean(), np.isclose(gammas, 0.88).mean()):
        assert share == pytest.approx(0.375, abs=0.06)
    assert set(epochs) == {1, 2}
    assert np.isin(sizes, (8, 32)).mean() == pytest.approx(0.875, abs=0.05)


def test_gathering_chances_are_a_softmax_at_any_scale():
    weights = [math.exp(score / math.sqrt(2 / 3) / 2) for score in (-1, 0, 1)]
    for scores in ([1, 2, 3], [-3000, -2000, -1000]):
        assert gathering_chances(np.array(scores), 2) == pytest.approx([w / sum(weights) for w in weights])
    assert gathering_chances(np.array([7.0, 7.0]), 1).tolist() == [0.5, 0.5]


def test_members_share_one_buffer_and_the_best_is_saved(zoo, monkeypatch):
    seen, on_step = {"gatherers": []}, SharedReplay._on_step

    def watch(self):
        if self.num_timesteps > 200:
            greedy = self.members[self.gatherer].policy.predict(self.model._last_obs)[0]
            seen["gatherers"].append((self.gatherer, greedy == self.locals["actions"]))
        seen["population"] = self
        return on_step(self)

    monkeypatch.setattr(SharedReplay, "_on_step", watch)
    zoo(f"{SHARED} --algo dqn -params exploration_final_eps:0 --temperature 100")
    population, run = seen["population"], Path("logs/dqn/CartPole-v1_1")
    assert len({gatherer for gatherer, _ in seen["gatherers"]}) > 1
    assert all(is_its_action for _, is_its_action in seen["gatherers"])
    assert {(id(part.replay_buffer), part._n_updates) for part in population.members} == {
        (id(population.model.replay_buffer), 12)
    }
    last = table(run / "progress.csv")[-1]
    scores = [float(last[f"population/score_{index}"]) for index in range(3)]
    saved = DQN.load(run / "CartPole-v1.zip").policy.parameters_to_vector()
    is_saved = [np.array_equal(saved, part.policy.parameters_to_vector()) for part in population.members]
    assert is_saved == [index == np.argmax(scores) for index in range(3)]
    assert "population" not in json.dumps(list(vars(DQN.load(run / "CartPole-v1.zip"))))


@pytest.mark.parametrize("task", ["--algo dqn", f"--algo td3 {SHORT_PENDULUM} -params normalize:true"])
def test_shared_replay_resumes_exactly(zoo, task):
    line = f"{SHARED} {task} --resume-interval 0 --eval-freq 64"
    zoo(f"{line} -f whole")
    zoo.crash(line, at_step=150)
    assert "not exact" not in zoo(line).err
    (whole,), (resumed,) = Path("whole").glob("*/*"), Path("logs").glob("*/*")
    assert record(resumed)["resumes"][0]["steps"] == 144
    assert fingerprint(resumed) == fingerprint(whole)


def test_what_cannot_work_is_refused_first(zoo):
    Path("space.yml").write_text("gamma: [0.9]\npolicy_kwargs.net_arch: [[8], [16]]\n")
    zoo.refuses("evolve --search-space space.yml", "space.yml, line 2", "can't change during training")
    zoo.refuses("evolve --kind shared-replay", "ppo has no replay buffer")
    zoo.refuses("evolve --kind shared-replay --algo dqn --n-jobs 2", "one process")
    zoo.refuses("evolve --temperature 2", "temperature is for")
    zoo.refuses("evolve --size 1", "at least 2")
    zoo.refuses("evolve -params population.sise:3", "Did you mean 'size'")
    zoo.refuses("evolve --max-time 1m", "--max-time")
    zoo.refuses("evolve --algo dqn --env Pendulum-v1", "continuous")
    assert "gamma" not in zoo(f"evolve --env {TOYS}:Walk -params gamma:0.9 --dry-run").out
    assert "kind: pbt" in zoo("train -params population:pbt --dry-run").out
    assert "learning_rate" in zoo("tune -params population:pbt --dry-run").out
    assert not Path("logs").exists()


@pytest.mark.parametrize("kind", ["pbt", "shared_replay"])
def test_a_population_keeps_its_masks_and_its_addons(zoo, kind):
    settings = "prioritized_replay:true dueling:true addons:self_play addons.self_play.games:4"
    zoo(f"evolve --kind {kind} --size 2 --rounds 2 --algo dqn --env tictactoe_v3 {QUICK_REPLAY} {settings} -n 256")
    run = Path("logs/dqn/tictactoe_v3_1")
    learner = run / "members" / "1" if kind == "pbt" else run
    assert [record(part)["config"]["hyperparams"]["action_masks"] for part in (run, learner)] == [True, True]
    assert any(row["self_play/elo"] for row in table(learner / "progress.csv"))
    assert zoo.json(f"evaluate {run}")["mean_length"] >= 2
