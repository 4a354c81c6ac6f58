"""One run from Python: checking its env, training, resuming, loading and filming it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stable_baselines3.common.callbacks import BaseCallback

from rl_zoo.api.arguments import Named, entries_named, read_keywords, request_of
from rl_zoo.config import objects
from rl_zoo.config import user_modules as user_code
from rl_zoo.config.run_config import read_option
from rl_zoo.config.values import MAX_COUNT, integer
from rl_zoo.core import notebook
from rl_zoo.core.errors import ConfigError
from rl_zoo.experiment import launch
from rl_zoo.experiment.agent import Agent, note_evaluation_env
from rl_zoo.runs.run_dir import RunDir
from rl_zoo.search import modes
from rl_zoo.search.options import READERS as SEARCH_FLAGS

if TYPE_CHECKING:
    from rl_zoo.checking.findings import Checkup


@objects.call_scope()
def check(env: Named | None = None, **options: Any) -> "Checkup":
    """Look for mistakes in an env, as `rl-zoo check` does. The result has `ok`, `facts` and `findings`.

    :param options: `conf`, `env_kwargs`, `hyperparams` and the like, as for `train`
    """
    from rl_zoo.checking.check import check

    return check(request_of({"env": env, **options}))


def _with_curve_shown(folder: Path, options: Mapping[str, Any]) -> Path:
    if options.get("verbose") != 0:
        notebook.show_file(RunDir(folder).learning_curve)
    return folder


@objects.call_scope()
def train(
    algo: Named | None = None,
    env: Named | None = None,
    *,
    n_timesteps: int | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    conf: str | Path | None = None,
    callbacks: Sequence[BaseCallback] = (),
    **options: Any,
) -> Path:
    """Train a new run, as `rl-zoo train` does, and return its folder.

    :param env: an id or a path, or an env class or a function that makes an env, which may be defined in a notebook
    :param hyperparams: overrides of the YAML section, as with `-params`. Like `env_kwargs`, they may hold classes,
        functions and arrays, which are then saved with the run.
    :param conf: a config file or a run folder, in place of the tuned settings
    :param callbacks: SB3 callbacks to run after those that the config names
    :param options: any other flag of `rl-zoo train`, such as `seed=1` or `env_kwargs={"g": 5}`. With
        `optimize_hyperparameters=True` the result is the study's folder, and with `dry_run=True` the log folder.
    """
    named = {"algo": algo, "env": env, "n_timesteps": n_timesteps, "hyperparams": hyperparams, "conf": conf}
    request = request_of({**named, **options}, (*modes.MODES, *SEARCH_FLAGS))
    search_flags, chosen = read_keywords(options, SEARCH_FLAGS), read_keywords(options, modes.MODES)
    return _with_curve_shown(modes.train(request, search_flags, callbacks, **chosen), options)


@objects.call_scope()
def resume(
    run: str | Path, *, n_timesteps: int | None = None, callbacks: Sequence[BaseCallback] = (), **options: Any
) -> Path:
    """Go on with a stopped run, as `--resume` does, and return its folder.

    :param n_timesteps: a larger total budget
    :param callbacks: those that were passed to `train`
    """
    request = request_of({**options, "n_timesteps": n_timesteps})
    return _with_curve_shown(launch.launch(request, os.path.abspath(run), callbacks).path, options)


@objects.call_scope()
def load(
    run: str | Path,
    which: str | int | None = None,
    *,
    env: Named | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    hyperparams: Mapping[str, Any] | None = None,
    device: str = "auto",
    trust: bool = False,
) -> Agent:
    """Open a run folder, or any model zip of SB3. The result has `predict`, `reset` and `evaluate`.

    :param which: `"final"`, `"best"`, `"last-checkpoint"` or a checkpoint's step; by default the latest model
    :param env: the env to play in, which a zip outside a run needs
    :param env_kwargs: merged into the run's own
    :param hyperparams: what a zip outside a run does not record, such as `env_wrapper`, as with `-params`
    :param trust: let the code and pickles of someone else's run or zip run; needed once
    """
    user_code.refresh()
    given = entries_named({"env": env, "env_kwargs": dict(env_kwargs or {}), "hyperparams": dict(hyperparams or {})})
    return Agent(
        run,
        which,
        env=None if env is None else read_option("env", given["env"]),
        env_kwargs=given["env_kwargs"],
        hyperparams=given["hyperparams"],
        device=read_option("device", device),
        trust=trust,
    )


def record_video(
    run: str | Path, output: str | Path | None = None, *, episodes: int = 1, seed: int = 0, **options: Any
) -> Path:
    """Film an agent, as `rl-zoo record-video` does, and return the file. A notebook shows it.

    :param output: an `.mp4` or `.gif` file; by default one in the run's `videos` folder
    :param options: those of `load`
    """
    from rl_zoo.deploy.play import Playback
    from rl_zoo.deploy.video import record, video_stem

    if output is not None and Path(output).suffix not in (".mp4", ".gif"):
        raise ConfigError(f"output: the name of {output} must end in .mp4 or .gif.")
    counts = read_keywords(
        {"episodes": episodes, "seed": seed}, {"episodes": integer(1, MAX_COUNT), "seed": integer(0)}
    )
    agent, playback = load(run, **options), Playback(steps=None, n_envs=1, deterministic=None, **counts)
    note_evaluation_env(agent, is_used=False)
    path = Path(output).expanduser() if output else agent.run.videos / f"{video_stem(agent, playback)}.mp4"
    record(agent, playback, path)
    notebook.show_file(path)
    return path
