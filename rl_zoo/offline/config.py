"""The RunConfig of a run that learns from a dataset."""

import dataclasses
from collections.abc import Mapping

from rl_zoo.algos.table import ALGORITHMS, algorithm_name
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, did_you_mean
from rl_zoo.datasets.folder import warn_of_other_env
from rl_zoo.datasets.settings import OfflineSettings
from rl_zoo.datasets.types import ENV_KEYS, VIEW_KEYS, Dataset
from rl_zoo.experiment.loading.trust import admit_dataset
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.offline.cql import ContinuousCQL, DiscreteCQL
from rl_zoo.offline.learner import Cloner, OfflineLearner

# For each method, the algorithms whose networks it can train.
LEARNERS: Mapping[str, Mapping[str, type[OfflineLearner]]] = {
    "bc": dict.fromkeys(("ppo", "a2c", "trpo", "maskable_ppo"), Cloner),
    "cql": {"dqn": DiscreteCQL, "sac": ContinuousCQL},
}

# The keys of a training config that bear on learning from a dataset.
_USED_KEYS = (*ENV_KEYS, *VIEW_KEYS, "policy", "policy_kwargs", "use_sde")
_USED_BY_CQL = ("gamma", "ent_coef", "target_entropy")


def _choose_algorithm(dataset: Dataset, method: str, asked: str | None) -> str:
    actions, choices = dataset.spaces["actions"], LEARNERS[method]
    fitting = [
        name for name in choices if any(actions.startswith(f"{kind.__name__}(") for kind in ALGORITHMS[name].actions)
    ]
    if not fitting:
        raise ConfigError(f"--method {method} can't learn the {actions} actions of {dataset.path}.")
    if asked is None:
        # The clone of an agent that played with action masks needs them too.
        return next((name for name in fitting if ALGORITHMS[name].masks == dataset.has_masks), fitting[0])
    if (asked := algorithm_name(asked)) not in fitting:
        other = [name for name, learners in LEARNERS.items() if asked in learners and name != method]
        raise ConfigError(
            f"--algo {asked}: on {actions} actions, --method {method} trains {', '.join(fitting)}."
            + (f" For {asked}, use --method {other[0]}." if other else "")
        )
    return asked


def _refuse_unused(request: Request, method: str) -> None:
    used = (*_USED_KEYS, *(_USED_BY_CQL if method == "cql" else ()))
    for key, _, place in request.overrides:
        if (head := key.partition(".")[0]) in ("learning_rate", "batch_size"):
            raise ConfigError(f"{place}: {head} is a setting of online training. Use --{head.replace('_', '-')}.")
        if head not in used:
            advice = did_you_mean(head, used) or f" It takes: {', '.join(used)}."
            raise ConfigError(f"{place}: --method {method} has no use for '{head}'.{advice}")


def _label(dataset: Dataset, settings: OfflineSettings) -> str:
    """Reports group runs by their config, which has no other trace of the data or of these settings."""
    usual = dataclasses.asdict(OfflineSettings(settings.method))
    changed = [f"{key}={value}" for key, value in dataclasses.asdict(settings).items() if value != usual[key]]
    return " ".join([settings.method, dataset.path.resolve().name, *changed])


def offline_config(dataset: Dataset, request: Request, settings: OfflineSettings) -> RunConfig:
    """The dataset's env, with the tuned settings of the algorithm, which are also where fine-tuning will start."""
    recorded = dataset.config = admit_dataset(dataset, request, note)
    _refuse_unused(request, settings.method)
    if not recorded.env and "env" not in request.options:
        raise ConfigError(f"{dataset.path} does not say which env it was recorded in. Add --env.")
    options = {
        "env": recorded.env,
        "label": _label(dataset, settings),
        # A game may not be running, and one on the screen would take over the keyboard unasked.
        "eval_freq": -1 if is_game_file(recorded.env) else 0,
        **request.options,
        "algo": _choose_algorithm(dataset, settings.method, request.options.get("algo")),
        "gym_packages": (*recorded.gym_packages, *request.options.get("gym_packages", ())),
        "import_paths": recorded.import_paths,
    }
    tuned = resolve(Request(options).without_defaults(), say=lambda _: None)
    # The tuned policy suits the tuned wrappers. Left out, it is chosen by the observations.
    kept = {key: value for key, value in tuned.hyperparams.items() if key not in (*ENV_KEYS, *VIEW_KEYS, "policy")}
    if dataset.has_masks and "action_masks" in ALGORITHMS[tuned.algo].extra_keys:
        kept["action_masks"] = True
    base = dataclasses.replace(tuned, hyperparams={**kept, **recorded.hyperparams})
    config = resolve(Request(options, request.overrides, request.conf, base))
    warn_of_other_env(dataset, config)
    if request.conf:
        note(f"{request.conf} gives the env and the network. Its settings for online training are kept for -i.")
    return config
