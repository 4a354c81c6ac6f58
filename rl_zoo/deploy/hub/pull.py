"""From a repo to a run folder, which is then opened like any other of RL Baselines3 Zoo."""

import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from rl_zoo.config.run_config import env_folder_name
from rl_zoo.core import files
from rl_zoo.core.console import flags, note
from rl_zoo.core.errors import ConfigError, ZooError, brief, describe
from rl_zoo.deploy.hub import layout
from rl_zoo.deploy.hub.client import Repo
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.trust import remember_run, unknown_code
from rl_zoo.runs.run_dir import RunDir, find_runs

_MAX_METRIC_BYTES = 2**30
# Old releases of RL Baselines3 Zoo had a package `utils`. Left so, the name would import any `utils` of the user's.
_OLD_PACKAGE = re.compile(rb"(?<![\w.])utils(?=\.(wrappers|callbacks)\.)")


def _check_free(target: Path, force: bool) -> None:
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not force:
        raise ConfigError(f"{target} exists. Add --force to replace it, or leave out --exp-id for a new folder.")
    if find_runs(target) != [RunDir(target)] or RunDir(target).status() == "running":
        raise ConfigError(f"--force replaces only one run that has stopped, and {target} is not. Leave out --exp-id.")


def _unpack_metrics(path: Path, run: Path) -> None:
    """The agent plays without them, so a fault here stops nothing."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if layout.METRIC_FILE.fullmatch(member.filename)]
            if sum(member.file_size for member in members) > _MAX_METRIC_BYTES:
                raise zipfile.BadZipFile("over 1 GB")
            for member in members:
                files.write_bytes(run / member.filename, archive.read(member))
            if n_others := len(archive.infolist()) - len(members):
                note(f"Left out {n_others} of the files in {layout.METRICS}, which are not logs of training.")
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        note(f"The logs in {layout.METRICS} are left out ({describe(error)}).")


def _fetch(repo: Repo, algo: str, env: str, scratch: Path, trust: bool) -> RunDir:
    """The repo as a run in `scratch`. Every name on the disk is chosen here, and none by the repo."""
    name, model = env_folder_name(env), f"{layout.model_name(algo, env)}.zip"
    places = {
        model: f"{name}.zip",
        layout.STATISTICS: f"{name}/vecnormalize.pkl",
        **{file: f"{name}/{file}" for file in (layout.CONFIG, layout.ARGUMENTS, layout.ENV_KWARGS)},
    }
    downloads, run = scratch / "repo", scratch / algo / name
    present = repo.download([*places, layout.METRICS], downloads)
    if model not in present:
        others = ", ".join(brief(file) for file in present if file.endswith(".zip") and file != layout.METRICS)
        raise ZooError(f"{repo.id} has no {model}. Check --algo and --env. Its models: {others[:200] or 'none'}.")
    if missing := [file for file in (layout.CONFIG, layout.ARGUMENTS) if file not in present]:
        raise ZooError(
            f"{repo.id} has no {' or '.join(missing)}. Fetch its files with `hf download {repo.id}`, "
            f"and play the zip alone, with {flags('--env', env)}"
        )
    for file in places.keys() & present:
        content = (downloads / file).read_bytes()
        is_renamed = file == layout.CONFIG and not trust
        files.write_bytes(run / places[file], _OLD_PACKAGE.sub(b"rl_zoo3", content) if is_renamed else content)
    if layout.METRICS in present:
        _unpack_metrics(downloads / layout.METRICS, run)
    return RunDir(run)


def _check(run: RunDir, repo: Repo, trust: bool) -> None:
    try:
        config, archive = run.config(), Archive(run.final_model)
        names = [] if trust else unknown_code(config, archive)
        if config.hyperparams.get("normalize"):
            if not (archive.has_statistics or archive.statistics_file(run.env_name)):
                raise ZooError(f"its agent needs normalisation statistics, and there is no {layout.STATISTICS}.")
            archive.statistics(run.env_name)
    except ZooError as error:
        # The scratch folder is about to go, and means nothing to the user.
        problem = str(error).replace(f"{run.path / run.env_name}/", "").replace(f"{run.path}/", "")
        raise ZooError(f"{repo.id} can't be used: {problem}") from None
    if names:
        raise ZooError(
            f"{repo.id} names code or files outside the known libraries: {', '.join(map(brief, names[:8]))}. "
            f"Playing it could run them. Read its files at {repo.url} and, if you trust them, add --trust."
        )


def pull(repo: Repo, algo: str, env: str, folder: Path, *, number: int, force: bool, trust: bool) -> Path:
    """Make a run under `folder`, and return it. Nothing is written there until the repo has passed its checks.

    :param number: the run's number; 0 is the next free one, and -1 the algorithm's folder itself
    """
    name, parent = env_folder_name(env), folder / algo
    target = parent / f"{name}_{number}" if number > 0 else parent
    if number:
        _check_free(target, force)
    with tempfile.TemporaryDirectory() as scratch:
        run = _fetch(repo, algo, env, Path(scratch), trust)
        _check(run, repo, trust)
        if trust:
            remember_run(run)
        if not number:
            target = files.claim_numbered_folder(parent, name)
        elif target.exists():
            _check_free(target, force)
            shutil.rmtree(target.resolve())
        # The model goes last, as no command picks a run that has none.
        for path in sorted(filter(Path.is_file, run.path.rglob("*")), key=run.final_model.__eq__):
            files.write_bytes(target.resolve() / path.relative_to(run.path), path.read_bytes())
    return target
