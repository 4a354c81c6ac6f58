"""Finding the run that a user means by an algorithm, an env and a number."""

import re
from pathlib import Path

from rl_zoo.config.run_config import means_env
from rl_zoo.core.console import command
from rl_zoo.core.errors import ZooError
from rl_zoo.runs.run_dir import RunDir, find_runs

DEFAULT_FOLDERS = ("logs", "rl-trained-agents")


def _number(run: RunDir) -> int:
    match = re.match(r"_(\d+)(_|$)", run.path.name.removeprefix(run.env_name))
    return int(match[1]) if match else -1


def _is_about(run: RunDir, algo: str | None, env: str | None) -> bool:
    if env is not None and not means_env(env, run.env_name):
        return False
    return algo is None or algo == (run.record()["config"]["algo"] if run.is_ours else run.config().algo)


def latest_run(folder: str | None, algo: str | None, env: str | None, number: int = 0) -> RunDir:
    """The latest matching run that has a model. `number` picks one instead; -1 is a folder with no number."""
    folders = DEFAULT_FOLDERS if folder is None else (folder,)
    others: list[RunDir] = []
    for name in folders:
        runs = [run for run in find_runs(Path(name).expanduser()) if run.models()]
        matching = [run for run in runs if _is_about(run, algo, env) and number in (0, _number(run))]
        # Numbers order the runs of one algorithm and env. Between those, the time of the last save decides.
        last_of_kind = {(run.path.parent, run.env_name): run for run in matching}
        if last_of_kind:
            return max(last_of_kind.values(), key=lambda run: run.models()[0].stat().st_mtime)
        others += runs
    given = {"of": algo, "on": env, "with number": number}
    wanted = "".join(f" {words} {value}" for words, value in given.items() if value)
    flags = [*(["--algo", algo] if algo else []), *(["--env", env] if env else [])]
    advice = (
        f"Runs with one: {', '.join(str(run.path) for run in others[-5:])}."
        if others
        else f"Give a folder with -f, or train one: {command('train', *flags)}"
    )
    raise ZooError(f"No run{wanted} in {' or '.join(folders)} has a saved model. {advice}")
