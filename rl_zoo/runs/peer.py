"""The config of a run that RL Baselines3 Zoo wrote."""

import contextlib
from pathlib import Path
from typing import Any

from rl_zoo.config.run_config import RunConfig, env_folder_name, read_option
from rl_zoo.config.settings import PLAY_KEYS, mapping, modernize, override
from rl_zoo.config.values import words
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.errors import ConfigError, errors_at

_PLAY_OPTIONS = ("gym_packages", "eval_env_kwargs")
_TRAINING_OPTIONS = ("seed", "trained_agent", "eval_freq", "eval_episodes")


def find_config(run: Path) -> Path | None:
    """That zoo keeps `config.yml` in a folder named after the env, like the model beside it."""
    for path in sorted(run.glob("*/config.yml")):
        name = path.parent.name
        # A download of a repo of the Hub has these files too, with its zip among them. It makes no run of its parent.
        has_flags = path.with_name("args.yml").exists() and not path.with_name(f"{name}.zip").exists()
        if has_flags or run.name.startswith(f"{name}_") or (run / f"{name}.zip").exists():
            return path
    return None


def _key_orders(value: Any, path: Path) -> dict[str, list[str]]:
    """Like `algo_class`, this is in the `args.yml` of an agent that `rl-zoo push` uploaded."""
    with errors_at(f"{path}: key_orders"):
        return {name: list(words(keys)) for name, keys in mapping(value).items()}


def read_config(path: Path) -> RunConfig:
    # A Python config there leaves objects in these files, such as a schedule, which playing has no use for.
    document, flags = read_yaml(path, skip_objects=True), path.with_name("args.yml")
    arguments = read_yaml(flags, skip_objects=True).data if flags.exists() else {}
    if not isinstance(document.data, dict) or not isinstance(arguments, dict):
        raise ConfigError(f"{path.parent}: config.yml and args.yml must each hold a mapping.")
    hyperparams: dict[str, Any] = {}
    unread = {}
    for key, value in modernize(document.data).items():
        place = document.place(key) if key in document.data else str(path)
        try:
            override(hyperparams, key, value, place)
        except ConfigError:
            if key in PLAY_KEYS:
                raise
            # Kept as text, for fine-tuning to refuse unless it is given anew.
            hyperparams[key], unread[key] = str(value), place
    if arguments.get("env_kwargs"):
        override(hyperparams, "env_kwargs", arguments["env_kwargs"], str(flags))
    if isinstance(arguments.get("n_timesteps"), int) and arguments["n_timesteps"] > 0:
        hyperparams["n_timesteps"] = arguments["n_timesteps"]
    options = {name: read_option(name, arguments[name]) for name in _PLAY_OPTIONS if arguments.get(name)}
    for name in _TRAINING_OPTIONS:
        with contextlib.suppress(ConfigError):
            options |= {} if arguments.get(name) is None else {name: read_option(name, arguments[name])}
    env, algo_class = str(arguments.get("env", "")), str(arguments.get("algo_class") or "")
    algo = str(arguments.get("algo") or path.parents[1].resolve().parent.name)
    return RunConfig(
        algo=algo if algo_class else algo.lower(),
        algo_class=algo_class,
        key_orders=_key_orders(arguments.get("key_orders"), flags),
        env=env if env_folder_name(env) == path.parent.name else path.parent.name,
        hyperparams=hyperparams,
        places=unread,
        **options,
    )
