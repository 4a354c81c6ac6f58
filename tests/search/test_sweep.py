import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from rl_zoo.config.values import seeds
from rl_zoo.core.errors import BadValue
from tests.helpers import QUICK, TOYS, free_port, is_alive, record, wait_for
from tests.resume_cases import fingerprint

FLAGS = QUICK.replace("--seed 0 ", "")
SLOW = f"--env {TOYS}:Walk --env-kwargs delay:0.004 {FLAGS} normalize:true -n 1024 --resume-interval 0"


def statuses(zoo, folder="logs"):
    return sorted((row["algo"], row["seed"], row["status"]) for row in zoo.json(f"runs {folder}"))


def test_a_sweep_equals_single_runs_and_is_not_repeated(zoo):
    line = "sweep --algo ppo a2c --env CartPole-v1 Acrobot-v1 --seeds 0-1 --n-jobs 2 -f out -n 64 --eval-episodes 1"
    line += " -params n_envs:2 n_steps:16"
    assert "[8/8]" in zoo(line).err
    assert statuses(zoo, "out") == sorted([(a, seed, "finished") for a in ("ppo", "a2c") for seed in (0, 1)] * 2)
    alone = zoo.train("--algo a2c --env Acrobot-v1 --seed 1 -n 64 --eval-episodes 1 -params n_envs:2 n_steps:16")
    assert fingerprint(alone) == fingerprint(Path("out/a2c/Acrobot-v1_2"))
    assert "8 already finished, 0 to resume, 4 to start" in zoo(line.replace("0-1", "0-2")).err


def test_a_failed_run_does_not_stop_the_rest_and_is_resumed_later(zoo):
    Path("fault").touch()
    Path("grid.yml").write_text(f"""
env: {TOYS}:Faulty
seeds: [0]
env_kwargs: {{at: 40}}
variants:
  broken: {{env_kwargs: {{kind: raise}}}}
  dying: {{env_kwargs.kind: die}}
  sound: {{env_kwargs.kind: none}}
""")
    line = f"sweep grid.yml {FLAGS} --save-freq 32"
    zoo.refuses(line, "the gearbox broke", "exit code 9", "2 of 3 runs failed")
    assert "toys.py" in Path("logs/ppo/Faulty_1/output.txt").read_text()
    Path("fault").unlink()
    assert "1 already finished, 2 to resume" in zoo(line).err
    assert statuses(zoo) == [("ppo", 0, "finished")] * 3
    assert record("logs/ppo/Faulty_2")["resumes"][0]["steps"] == 64


def test_a_pair_that_cannot_work_leaves_no_folder(zoo):
    zoo.refuses("sweep --algo dqn --env Pendulum-v1 CartPole-v1 --seeds 0 -n 10", "continuous", "1 of 2 runs failed")
    assert [path.name for path in Path("logs/dqn").iterdir()] == ["CartPole-v1_1"]


def test_a_grid_names_its_runs_and_is_checked_first(zoo):
    Path("grid.yml").write_text("algo: ppo, a2c\nseeds: 3\ngrid:\n  gamma: [0.9, 0.5]\nvariants:\n  plain:\n")
    assert zoo("sweep grid.yml --algo a2c --dry-run").out.splitlines() == [
        f"a2c plain gamma={gamma} CartPole-v1 seed 3" for gamma in (0.9, 0.5)
    ]
    zoo.refuses("sweep grid.yml -params gamma:0.1", "The grid varies gamma")
    Path("grid.yml").write_text("variants:\n  fine:\n  odd:\n    gama: 0.5\n")
    zoo.refuses("sweep grid.yml", "grid.yml, line 4", "Did you mean 'gamma'")
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("variants", "hiding", "harmless"),
    [
        ("{a: {env_kwargs.g: 5}, b: {env_kwargs.g: 9}}", "--env-kwargs g:1", "--env-kwargs max_episode_steps:9"),
        ("{a: {env_kwargs: {g: 5}}, b: {}}", "-params env_kwargs.g:1", "-params env_kwargs.max_episode_steps:9"),
        ("{a: {env_kwargs: 'dict(g=5)', gamma: 1}, b: {env_kwargs.g: 5}}", "-params gamma:0", "--env-kwargs g:1"),
        (
            "{a: {addons: [{adversary: {strength: 0.2}}]}, b: {addons: [{adversary: {strength: 0.3}}]}}",
            "-params addons.adversary.strength:0.1",
            "-params addons.adversary.turn:2",
        ),
        ("{a: {addons: adversary}, b: {}}", "-params addons:adversary", "-params gamma:0.9"),
    ],
)
def test_a_flag_may_not_hide_an_entry_that_the_grid_varies(zoo, variants, hiding, harmless):
    Path("grid.yml").write_text(f"env: Pendulum-v1\nseeds: 0\nvariants: {variants}\n")
    zoo.refuses(f"sweep grid.yml --dry-run {hiding}", "The grid varies")
    assert len(zoo(f"sweep grid.yml --dry-run {harmless}").out.splitlines()) == 2


def test_seed_lists():
    assert seeds(["0-2", "7,9", 2, "4 - 5"]) == (0, 1, 2, 7, 9, 4, 5)
    for text in ("9-0", "-1", "a", "1.5", "0-99999999"):
        with pytest.raises(BadValue):
            seeds(text)


def test_a_job_that_is_killed_is_started_again(zoo):
    process = zoo.start(f"sweep {SLOW} --seeds 0")
    wait_for(lambda: record("logs/ppo/Walk_1").get("resume_steps"))
    (job,) = (job for server in psutil.Process(process.pid).children() for job in server.children())
    job.kill()
    assert process.wait(60) == 0
    assert record("logs/ppo/Walk_1")["resumes"][0]["steps"] > 0


def test_ctrl_c_saves_every_run(zoo):
    line = f"sweep {SLOW} -n 1e6 --seeds 0-2 --n-jobs 2"
    process = zoo.start(line)
    wait_for(lambda: all(record(f"logs/ppo/Walk_{n}").get("resume_steps") for n in (1, 2)))
    zoo.refuses(line, "already running")
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    assert "Traceback" not in process.output()
    assert statuses(zoo) == [("ppo", 0, "interrupted"), ("ppo", 1, "interrupted")]
    assert [record(f"logs/ppo/Walk_{n}")["reason"][:14] for n in (1, 2)] == ["Stopped by SIG"] * 2


class Cluster:
    def __init__(self, zoo):
        self.zoo, self.address = zoo, f"tcp://127.0.0.1:{free_port()}"
        self.dask("scheduler", "--port", self.address.rpartition(":")[2])

    def dask(self, *words, before=(), **options):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self.zoo.spawn([*before, sys.executable, "-m", "dask", *words, *local], **options)

    def add_worker(self, *flags, **options):
        worker = self.dask("worker", self.address, "--nthreads", 1, *flags, **options)
        wait_for(lambda: "Registered to" in worker.output())
        return worker


def test_a_run_moves_on_when_its_dask_worker_is_killed(zoo):
    cluster = Cluster(zoo)
    doomed = cluster.add_worker("--no-nanny")
    flags = f"{SLOW} --vec-env subproc -params vec_env_kwargs.start_method:fork --eval-freq 0"
    sweep = zoo.start(f"sweep {flags} --seeds 0 --scheduler {cluster.address}")
    wait_for(lambda: record("logs/ppo/Walk_1").get("resume_steps"))
    children = psutil.Process(doomed.pid).children(recursive=True)
    doomed.kill()
    # Under a nanny, a worker is a daemonic process, which may not start children through multiprocessing.
    cluster.add_worker()
    assert sweep.wait(120) == 0, sweep.output()
    assert not any(map(is_alive, children))
    assert 0 < record("logs/ppo/Walk_1")["resumes"][0]["steps"] < 1024
    assert fingerprint(Path("logs/ppo/Walk_1")) == fingerprint(zoo.train(f"{flags} --seed 0"))

    result = zoo(f"tune {QUICK} --n-trials 1 --n-finalists 0 --no-optim-plots --scheduler {cluster.address}")
    assert "[1/1] Trial" in result.err

    abandoned = zoo.start(f"sweep {SLOW} -n 1e6 --seeds 0 -f later --scheduler {cluster.address}")
    wait_for(lambda: record("later/ppo/Walk_1").get("resume_steps"))
    abandoned.kill()
    wait_for(lambda: record("later/ppo/Walk_1")["status"] == "interrupted", 30)


def test_a_scheduler_that_does_not_answer(zoo, monkeypatch):
    monkeypatch.setattr("rl_zoo.jobs.cluster.CONNECT_SECONDS", 1)
    for address in ("nonsense://", f"127.0.0.1:{free_port()}"):
        zoo.refuses(f"sweep --scheduler {address}", "No Dask scheduler answers")


def test_a_worker_that_cannot_see_the_log_folder_is_named(zoo, tmp_path_factory):
    cluster = Cluster(zoo)
    # For this worker alone, the folder is empty, as it would be on another machine.
    blind = tmp_path_factory.mktemp("worker") / "blind.py"
    blind.write_text(
        "from pathlib import Path\nreal = Path.exists\nPath.exists = lambda p: 'logs' not in p.parts and real(p)\n"
    )
    cluster.add_worker("--no-nanny", "--preload", blind)
    zoo.refuses(f"sweep {FLAGS} --scheduler {cluster.address}", "The worker tcp://127.0.0.1", "can't see", "-f")
    assert not list(Path("logs").iterdir())
