"""Running commands as a user does, and looking at what they leave."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
import torch
from stable_baselines3.common.evaluation import evaluate_policy

from rl_zoo.cli.main import execute
from rl_zoo.experiment.callbacks.user import UserCallbacks
from rl_zoo.experiment.loading.archive import Archive
from tests.fork_server import ForkedCommand
from tests.resume_cases import fingerprint

ROOT = Path(__file__).parent.parent
TOYS = ROOT / "tests" / "toys.py"
# A run of a fraction of a second.
QUICK = "-n 128 --seed 0 --eval-episodes 2 -params n_envs:2 n_steps:16 batch_size:16 n_epochs:1"
QUICK_REPLAY = (
    "-n 128 --seed 0 --eval-episodes 2 -params learning_starts:64 batch_size:8 train_freq:16 gradient_steps:1"
)


@dataclass
class Result:
    code: int
    out: str
    err: str


class Crash(BaseException):
    """Nothing catches it, so the run folder is left as a kill leaves it."""


class Zoo:
    def __init__(self, capture):
        self.capture = capture
        self.processes = []

    def attempt(self, line):
        self.capture.readouterr()
        code = execute(shlex.split(line))
        return Result(code, *self.capture.readouterr())

    def __call__(self, line):
        result = self.attempt(line)
        assert result.code == 0, result.err
        return result

    def json(self, line):
        return json.loads(self(f"{line} --json").out)

    def refuses(self, line, *words):
        """The command must fail with a short message that has each of `words`."""
        result = self.attempt(line)
        assert result.code != 0
        assert "Traceback" not in result.err
        for word in words:
            assert word in result.err
        return result

    def train(self, flags):
        """Train, and return the run folder."""
        before = set(Path().rglob("run.json"))
        self(f"train {flags}")
        (new,) = set(Path().rglob("run.json")) - before
        return new.parent

    def crash(self, line, at_step):
        on_step = UserCallbacks._on_step

        def step_or_crash(callback):
            if callback.num_timesteps >= at_step:
                raise Crash
            return on_step(callback)

        with pytest.MonkeyPatch.context() as patch, pytest.raises(Crash):
            patch.setattr(UserCallbacks, "_on_step", step_or_crash)
            execute(shlex.split(line))

    def _new_log(self):
        log = Path(f"output-{len(self.processes)}.txt").resolve()
        log.write_text("")
        return log

    def _keep(self, process, log):
        process.output = log.read_text
        self.processes.append(process)
        return process

    def spawn(self, command, **options):
        """Start a program in its own process group, with its output in a file."""
        log = self._new_log()
        with log.open("w") as file:
            options = {"stdout": file, "stderr": file, **options}
            return self._keep(subprocess.Popen(list(map(str, command)), start_new_session=True, **options), log)

    def start(self, line, *, fresh=False, **options):
        """Start a command in a process of its own, which is forked with torch already imported.

        With `fresh` or any of Popen's options it gets a new interpreter, and so its own hash seed and order of imports.
        """
        if fresh or options or sys.platform != "linux":
            return self.spawn([sys.executable, "-m", "rl_zoo", *shlex.split(line)], **options)
        log = self._new_log()
        return self._keep(ForkedCommand(shlex.split(line), log), log)

    def end_processes(self):
        for process in self.processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the wait timed out"
        time.sleep(0.02)
    return result


def record(run):
    path = Path(run) / "run.json"
    return json.loads(path.read_text()) if path.exists() else {}


def assert_resumes_exactly(zoo, flags, *, crash_at, resume_from):
    """Returns a run never stopped, and its twin that crashed and resumed."""
    whole = zoo.train(f"{flags} -f whole")
    zoo.crash(f"train {flags}", at_step=crash_at)
    assert "not exact" not in zoo(f"train {flags} --resume auto").err
    (resumed,) = Path("logs").glob("*/*")
    assert record(resumed)["resumes"][0]["steps"] == resume_from
    found, expected = fingerprint(resumed), fingerprint(whole)
    assert found == expected, [name for name in expected if found.get(name) != expected[name]]
    return whole, resumed


def score_in_sb3(model, env, seeds):
    """The mean return of an episode from each seed."""
    returns = []
    for seed in seeds:
        env.seed(seed)
        returns.append(evaluate_policy(model, env, 1)[0])
    return sum(returns) / len(returns)


def weights(path):
    return torch.cat([tensor.flatten().float() for tensor in Archive(Path(path)).tensors("policy", False).values()])


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
