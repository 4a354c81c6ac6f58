"""RunDir: the paths, the record and the lock of one run."""

import contextlib
import json
import os
import re
import uuid
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import filelock

from rl_zoo.config import objects
from rl_zoo.config.run_config import OPTIONS, RunConfig, env_folder_name
from rl_zoo.config.yaml_io import dump_yaml
from rl_zoo.core import files, signing
from rl_zoo.core.console import own_command
from rl_zoo.core.errors import ZooError
from rl_zoo.runs import peer

FORMAT_VERSION = 1
RECORD = "run.json"
STUDY_RECORD = "study.json"
# A column of the monitor files where `l` counts frames. Resets play frames too, so the step can't be worked out.
EPISODE_STEP = "total_timesteps"

_CHECKPOINT = re.compile(r"rl_model_(\d+)_steps\.zip")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def check_format(path: Path, version: object, newest: int) -> None:
    if not isinstance(version, int) or version > newest:
        raise ZooError(
            f"{path} was written by a newer rl_zoo (format {version}; this one reads up to {newest}). "
            "Upgrade rl_zoo to open it."
        )


def exclusive(folder: Path, refusal: str, wait: float = 3) -> contextlib.AbstractContextManager[object]:
    """Take a folder's lock, for a `with` block. The system drops it when the process dies, however it dies."""
    try:
        return filelock.FileLock(folder / ".lock").acquire(timeout=wait)
    except filelock.Timeout:
        raise FolderBusy(refusal) from None


class FolderBusy(ZooError):
    """Another live process holds the folder."""


@dataclass(frozen=True)
class _Entry:
    """An attribute of RunDir: the path of the file or folder of this name in the run."""

    name: str

    def __get__(self, run: "RunDir", owner: type) -> Path:
        return self if run is None else run.path / self.name


@dataclass(frozen=True)
class RunDir:
    """A run folder, written by rl_zoo or by RL Baselines3 Zoo."""

    path: Path

    best_model = _Entry("best_model.zip")
    evaluations = _Entry("evaluations.npz")
    scores = _Entry("scores.json")
    progress_csv = _Entry("progress.csv")
    learning_curve = _Entry("learning_curve.png")
    replay_buffer = _Entry("replay_buffer.pkl")
    resume_folder = _Entry("resume")
    videos = _Entry("videos")
    # Where `explain` last wrote its page, from this folder.
    explanation = _Entry("explanation.txt")

    @classmethod
    def claim(cls, config: RunConfig) -> "RunDir":
        suffix = f"_{uuid.uuid4()}" if config.uuid else ""
        return cls(files.claim_numbered_folder(Path(config.log_folder) / config.algo, config.env_name, suffix))

    @classmethod
    def open(cls, path: str | Path) -> "RunDir":
        """The run at `path`, which may also be a file inside it."""
        path = Path(path).expanduser()
        if not path.exists():
            raise ZooError(f"There is no {path}. `rl-zoo runs` lists the runs in logs/.")
        run = cls(path if path.is_dir() else path.parent)
        if not run.exists():
            inside = ", ".join(str(found.path) for found in find_runs(run.path)[-3:]) if path.is_dir() else ""
            advice = (
                f"Name one of the runs in it, such as {inside}."
                if inside
                else "It has no run.json or <Env>/config.yml."
            )
            raise ZooError(f"{run.path} is not a run folder. {advice}")
        return run

    def exists(self) -> bool:
        return self.is_ours or peer.find_config(self.path) is not None

    @property
    def is_ours(self) -> bool:
        return (self.path / RECORD).is_file()

    def record(self) -> dict[str, Any]:
        """The content of `run.json`; empty for a run of RL Baselines3 Zoo."""
        if not self.is_ours:
            return {}
        try:
            record: dict[str, Any] = json.loads((self.path / RECORD).read_bytes())
            check_format(self.path, record["format"], FORMAT_VERSION)
        except (ValueError, KeyError, TypeError):
            raise ZooError(
                f"{self.path / RECORD} is damaged. Restore it, or remove it to open the run from its config.yml."
            ) from None
        return record

    def update(self, **changes: Any) -> None:
        files.write_json(self.path / RECORD, {"format": FORMAT_VERSION, **self.record(), **changes, "updated": now()})

    def write_config(self, config: RunConfig, **record: Any) -> None:
        """Write the record, and the files from which RL Baselines3 Zoo reads a run."""
        objects.write(config, self.path)
        saved = config.to_dict()
        self.update(config=saved, signature=signing.sign(signing.canonical(saved)), **record)
        folder = self.path / config.env_name
        arguments = {key: value for key, value in saved.items() if key in OPTIONS}
        arguments["env_kwargs"] = config.hyperparams.get("env_kwargs")
        files.write_text(folder / "config.yml", dump_yaml(config.section()))
        files.write_text(folder / "args.yml", dump_yaml(arguments))
        if not (folder / "command.txt").exists():
            files.write_text(folder / "command.txt", own_command() + "\n")

    def config(self) -> RunConfig:
        """The settings, to be read. To build anything from them, get them from `admit_run`."""
        if self.is_ours:
            # Trust is for each command to give, and not for a file to claim.
            return RunConfig.from_dict({**self.record()["config"], "trust": False})
        if (path := peer.find_config(self.path)) is None:
            raise ZooError(f"{self.path} has no run.json or <Env>/config.yml.")
        return peer.read_config(path)

    @property
    def env_name(self) -> str:
        peer_config = None if self.is_ours else peer.find_config(self.path)
        return peer_config.parent.name if peer_config else env_folder_name(self.record()["config"]["env"])

    @property
    def final_model(self) -> Path:
        return self.path / f"{self.env_name}.zip"

    def monitor(self, index: int) -> Path:
        return self.path / f"{index}.monitor.csv"

    def monitors(self) -> list[Path]:
        return sorted(self.path.glob("*monitor.csv"))

    def checkpoint(self, steps: int) -> Path:
        return self.path / f"rl_model_{steps}_steps.zip"

    def checkpoints(self) -> dict[int, Path]:
        found = {int(match[1]): path for path in self.path.iterdir() if (match := _CHECKPOINT.fullmatch(path.name))}
        return dict(sorted(found.items()))

    def statistics(self, model: Path) -> Path:
        """Where the VecNormalize pickle of one of the run's models goes."""
        if match := _CHECKPOINT.fullmatch(model.name):
            return self.path / f"rl_model_vecnormalize_{match[1]}_steps.pkl"
        if model.name == self.best_model.name:
            return self.path / "best_model_vecnormalize.pkl"
        return self.path / self.env_name / "vecnormalize.pkl"

    @staticmethod
    def companion(model: Path, name: str) -> Path:
        """Where an add-on's file goes, beside the model that it was saved with."""
        return model.with_name(f"{model.stem}.{name}")

    def models(self) -> list[Path]:
        """The saved models, the one to play by default first."""
        candidates = [self.final_model, *reversed(self.checkpoints().values()), self.best_model]
        return [path for path in candidates if path.is_file()]

    def lock(self, wait: float = 3) -> contextlib.AbstractContextManager[object]:
        return exclusive(
            self.path, f"Another process is training in {self.path}. Wait for it to end, or stop it first.", wait
        )

    def final_steps(self) -> tuple[int, int] | None:
        """The steps that the final model was trained for, and those that were asked for, if its zip says."""
        try:
            with zipfile.ZipFile(self.final_model) as archive:
                data = json.loads(archive.read("data"))
            return int(data["num_timesteps"]), int(data["_total_timesteps"])
        except (OSError, zipfile.BadZipFile, KeyError, TypeError, ValueError):
            return None

    def status(self) -> str:
        """One of running, finished, short, interrupted and failed."""
        if not self.is_ours:
            # RL Baselines3 Zoo saves a final model after Ctrl-C too, and leaves no other sign of it.
            steps, budget = self.final_steps() or (0, 0)
            return "interrupted" if not self.final_model.exists() else "short" if steps < budget else "finished"
        if self.record()["status"] != "running":
            return str(self.record()["status"])
        try:
            with self.lock(wait=0):
                # Nobody holds the lock, so the process that wrote "running" was killed, or has just ended.
                return str(self.record()["status"]).replace("running", "interrupted")
        except (FolderBusy, OSError):
            return "running"


def _natural_order(path: Path) -> list[Any]:
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(path))]


def find_runs(folder: Path) -> list[RunDir]:
    """Every run at or below `folder`, in the order of their numbers. A search's runs count only from inside it."""
    runs = []
    for root, children, names in os.walk(folder):
        run = RunDir(Path(root))
        if STUDY_RECORD in names and run.path != folder:
            children.clear()
        elif RECORD in names or (children and run.exists()):
            runs.append(run)
            if RECORD in names or re.search(r"_\d+", run.path.name):
                children.clear()
        children[:] = [name for name in children if not name.startswith(".")]
    return sorted(runs, key=lambda run: _natural_order(run.path))
