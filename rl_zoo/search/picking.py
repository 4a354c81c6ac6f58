"""Training with the settings of a trial."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial

from rl_zoo.algos.table import algorithm_name
from rl_zoo.config.run_config import RunConfig, env_folder_name, means_env
from rl_zoo.config.settings import Settings
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, did_you_mean
from rl_zoo.experiment.loading.trust import admit_trial
from rl_zoo.experiment.resolution.resolve import Request
from rl_zoo.runs.run_dir import STUDY_RECORD
from rl_zoo.search.space import pinned_keys
from rl_zoo.search.storage import EMBEDDED, definition_of, open_storage, study_folder
from rl_zoo.search.study import ranking

# The names that RL Baselines3 Zoo's studies give to networks.
_NETWORKS = {"tiny": [64], "small": [64, 64], "medium": [256, 256], "big": [400, 300], "large": [256] * 3}
_NETWORKS["verybig"] = [512] * 3
_POLICY_KEYS = (
    "net_arch", "activation_fn", "n_quantiles", "log_std_init", "ortho_init", "lstm_hidden_size", "enable_critic_lstm",
)  # fmt: skip
_HER_KEYS = ("n_sampled_goal", "goal_selection_strategy")


def _from_peer(params: dict[str, Any]) -> Settings:
    """That zoo stores what it sampled, from which the settings follow."""
    settings: Settings = {}
    for name, value in params.items():
        if name.startswith("one_minus_"):
            name, value = name.removeprefix("one_minus_"), 1 - value
        elif name.endswith("_pow"):
            name, value = name.removesuffix("_pow"), 2**value
        elif name == "net_arch":
            value = _NETWORKS.get(value, value)
        elif name == "activation_fn":
            value = str(value).replace("_", "")
        settings[f"replay_buffer_kwargs.{name}" if name in _HER_KEYS else name] = value
    # A trial's policy_kwargs took the place of the YAML's, where its HER arguments were merged into them.
    if policy_kwargs := {name: settings.pop(name) for name in _POLICY_KEYS if name in settings}:
        settings["policy_kwargs"] = policy_kwargs
    # A trial that drew no noise kept the YAML's.
    if settings.get("noise_type", "") is None:
        settings = {name: value for name, value in settings.items() if not name.startswith("noise_")}
    if settings.pop("lr_schedule", None) == "linear":
        settings["learning_rate"] = f"lin_{settings['learning_rate']}"
    if "train_freq" in settings:
        settings["gradient_steps"] = max(settings["train_freq"] // settings.pop("subsample_steps", 1), 1)
    if "top_frac_size" in settings:
        settings["n_top"] = max(int(settings.pop("top_frac_size") * settings["n_delta"]), 1)
    return settings


def _is_about(about: dict[str, Any], request: Request) -> bool:
    algo, env = (request.options.get(key, about[key]) for key in ("algo", "env"))
    return algorithm_name(algo) == about["algo"] and means_env(env, env_folder_name(about["env"]))


def _embedded_storage(request: Request, name: str | None) -> str:
    """The study of that name in the log folder, or the latest for the algorithm and env."""
    folder = Path(request.options.get("log_folder", RunConfig().log_folder)) / "studies"
    paths = sorted(folder.glob(f"*/{STUDY_RECORD}"), key=lambda path: path.stat().st_mtime, reverse=True)
    records = {path: json.loads(path.read_bytes()) for path in paths if path.with_name(EMBEDDED).exists()}
    for path, about in records.items():
        if about["name"] == name or (name is None and _is_about(about, request)):
            return str(path.with_name(EMBEDDED))
    names = ", ".join(about["name"] for about in records.values()) or "none"
    raise ConfigError(f"{folder} has no such study. Its studies: {names}. Give --study-name, -f or --storage.")


def _load(storage: BaseStorage, name: str | None) -> optuna.Study:
    names = optuna.get_all_study_names(storage)
    if name not in names and (name is not None or len(names) != 1):
        advice = did_you_mean(name or "", names) or f" Its studies: {', '.join(names) or 'none'}."
        raise ConfigError(f"Name one of this storage's studies with --study-name.{advice}")
    return optuna.load_study(study_name=name or names[0], storage=storage)


def _pick(study: optuna.Study, number: int | str | None, rank: int) -> FrozenTrial:
    if isinstance(number, int):
        if number >= len(study.trials):
            raise ConfigError(f"{study.study_name} has trials 0 to {len(study.trials) - 1}, and no trial {number}.")
        return study.trials[number]
    ranked = ranking(study)
    if rank > len(ranked):
        raise ConfigError(f"{study.study_name} has {len(ranked)} complete trials, so none has rank {rank}.")
    return ranked[rank - 1]


def request_from_study(
    request: Request, address: str | None, name: str | None, number: int | str | None, rank: int | None
) -> Request:
    """`request`, with a trial's settings beneath its own flags."""
    with open_storage(address or _embedded_storage(request, name), create=False) as storage:
        study = _load(storage, name)
        definition, trial = definition_of(study), _pick(study, number, rank or 1)
    place = f"trial {trial.number} of {study.study_name}"
    note(f"Using the settings of {place}.")
    settings = _from_peer(trial.params) if definition is None else trial.user_attrs["settings"]
    folder = study_folder(request.options.get("log_folder", RunConfig().log_folder), study.study_name)
    stored = definition["config"] if definition else {}
    base = admit_trial(folder, stored, settings, trial.user_attrs.get("signature"), request)
    if definition is not None:
        if algorithm_name(request.options.get("algo", base.algo)) != base.algo:
            raise ConfigError(f"{study.study_name} searched the settings of {base.algo}. Leave out --algo.")
        inherited = {key: getattr(base, key) for key in ("vec_env", "trained_agent") if key not in request.options}
        base = base.with_hyperparams(n_timesteps=definition["full_budget"])
        request = dataclasses.replace(request, options={**inherited, **request.options}, base=base)
    if "train_only" in settings:
        pins = tuple(f"{pin}." for pin in pinned_keys(request.overrides))
        kept = {key: value for key, value in settings["train_only"].items() if not f"{key}.".startswith(pins)}
        settings = {**settings, "train_only": kept}
    overrides = [(key, value, place) for key, value in settings.items()]
    return dataclasses.replace(request, overrides=[*overrides, *request.overrides])
