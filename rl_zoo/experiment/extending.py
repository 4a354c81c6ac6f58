"""Training a finished run further: the command for it, the limits that it lifts, and what it keeps."""

import math
from collections.abc import Iterable
from pathlib import Path

from rl_zoo.config.run_config import RunConfig
from rl_zoo.core import files
from rl_zoo.core.console import command, note, size_text
from rl_zoo.experiment.checkpoint.points import REPLAY_FOLDER
from rl_zoo.runs.run_dir import RunDir

# Each limit, and what in a run's record counts towards it.
_LIMITS = {"max_time": "seconds", "max_updates": "updates"}


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def spent_rules(run: RunDir, config: RunConfig) -> list[str]:
    """The stop rules that a finished run has met, and that would stop it again at once."""
    record = run.record()
    spent = [name for name, used in _LIMITS.items() if record.get(used, 0) >= (getattr(config, name) or math.inf)]
    rules = [name for name in ("stop_reward", "stop_patience", *_LIMITS) if flag_of(name) in str(record["reason"])]
    return list(dict.fromkeys(spent + rules))


def train_on_command(run: RunDir, config: RunConfig, name: str = "train") -> str:
    """It doubles whatever has ended the run. A last rollout may have taken the run past its budget."""
    record, flags = run.record(), list[object]()
    for limit in (rule for rule in spent_rules(run, config) if rule in _LIMITS):
        flags += [flag_of(limit), max(math.ceil(2 * record[_LIMITS[limit]]), 1)]
    if record["steps"] >= config.n_timesteps or not flags:
        flags += ["-n", 2 * max(config.n_timesteps, record["steps"])]
    return command(name, "--resume", run.path, *flags)


def buffer_folders(run: RunDir) -> list[Path]:
    """Of the replay buffers in the resume points of a run, or of a population's members."""
    owners = [run, *map(RunDir, sorted(run.path.glob("members/*")))]
    folders = (owner.resume_folder / REPLAY_FOLDER for owner in owners)
    return [folder for folder in folders if any(folder.glob("*"))]


def describe_buffers(runs: Iterable[RunDir]) -> str | None:
    """What the kept replay buffers take, and how to free that."""
    if not (folders := [folder for run in runs for folder in buffer_folders(run)]):
        return None
    # Members that have copied each other share files.
    sizes = {(stat := path.stat()).st_ino: stat.st_size for folder in folders for path in folder.iterdir()}
    size = size_text(total) if (total := sum(sizes.values())) >= 1e6 else "under 1 MB"
    place = folders[0] if len(folders) == 1 else f"the {len(folders)} folders like {folders[0]}"
    return f"{size}, kept so that training can go on. To free the space, delete {place}"


def say_how_to_train_on(run: RunDir, config: RunConfig, name: str = "train") -> None:
    config.say(f"  Train on:  {train_on_command(run, config, name)}")
    if buffers := describe_buffers([run]):
        config.say(f"  Buffer:    {buffers}")


def copy_final_model(source: RunDir, run: RunDir, target: Path) -> None:
    """The final model of `source`, with its statistics and its add-ons' files, as the model `target` of `run`."""
    model = source.final_model
    if source.statistics(model).exists():
        files.write_bytes(run.statistics(target), source.statistics(model).read_bytes())
    for path in list(source.path.iterdir()):
        if path.name.startswith(f"{model.stem}."):
            files.write_bytes(run.path / path.name.replace(model.stem, target.stem, 1), path.read_bytes())


def keep_final_model(run: RunDir) -> None:
    """More training may make a model worse, so the one that it is about to replace stays as a checkpoint."""
    record = run.record()
    if record["status"] == "finished" and run.final_model.exists():
        with run.lock():
            copy_final_model(run, run, checkpoint := run.checkpoint(record["steps"]))
        note(f"The model as it finished stays as {checkpoint}.")
