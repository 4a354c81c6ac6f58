"""Checks of what a config means, made before any folder is."""

import inspect

from gymnasium import spaces

from rl_zoo.algos.table import ALGORITHMS, algorithm_of, without_own_keys
from rl_zoo.config.arguments import check_arguments
from rl_zoo.config.imports import build_objects, import_object
from rl_zoo.config.run_config import OPTIONS, RunConfig
from rl_zoo.config.settings import COMPONENT_KEYS, HARNESS_KEYS, components
from rl_zoo.config.values import IMPORT
from rl_zoo.core.errors import ConfigError, did_you_mean
from rl_zoo.envs.builder import as_config_error
from rl_zoo.envs.registry import family_of
from rl_zoo.experiment.building.addons import check_addons
from rl_zoo.experiment.building.models import policy_class
from rl_zoo.experiment.building.replay import BUFFER_KEYS
from rl_zoo.experiment.resolution.population import check_population
from rl_zoo.experiment.resolution.scoring import check_scoring

# Keys of older releases, and what took their place.
_RETIRED = {
    "online_sampling": "HER now always samples online",
    "max_episode_length": "HER no longer needs it",
    "model_class": "give the algorithm with --algo",
    "action_noise": "off-policy algorithms take noise_type and noise_std, or an object in a Python config",
}


def _check_keys(config: RunConfig) -> None:
    spec = algorithm_of(config)
    known = [*spec.defaults(), *spec.extra_keys, *HARNESS_KEYS]
    # A Python config may hold the object itself.
    is_noise = str(config.hyperparams.get("action_noise")).startswith(IMPORT)
    known += ["action_noise"] if is_noise and spec.replays and spaces.Box in spec.actions else []
    for key in config.hyperparams:
        if key not in known:
            owners = [name for name, other in ALGORITHMS.items() if key in (*other.defaults(), *other.extra_keys)]
            advice = f" It is a setting of {', '.join(owners)}." if owners else did_you_mean(key, [*known, *OPTIONS])
            if key in _RETIRED:
                advice = f" Remove it: {_RETIRED[key]}."
            raise config.error(key, f"{spec.title} has no setting '{key}'.{advice}")
        # SAC takes `auto` for the first, and QR-DQN None for the second.
        needs_number = key in ("ent_coef", "max_grad_norm") and isinstance(spec.defaults().get(key), float)
        if needs_number and not isinstance(config.hyperparams[key], int | float):
            raise config.error(key, f"{key}: {spec.title} needs a number, not {config.hyperparams[key]}.")


def _check_own_arguments(config: RunConfig) -> None:
    """Check the arguments that a user's algorithm adds to its base class's."""
    spec = algorithm_of(config)
    for key in spec.own_keys() & config.hyperparams.keys() & {*HARNESS_KEYS, "loss", "exploration", "clip_reward"}:
        raise config.error(
            key, f"'{key}' has a meaning in rl_zoo, so it can't reach {spec.title}. Rename that argument."
        )
    for key, parameter in inspect.signature(spec.stock_class()).parameters.items():
        if parameter.default is parameter.empty and key in spec.own_keys() - {"policy", *config.hyperparams}:
            raise ConfigError(f"{spec.title} needs a value for '{key}'. Add: -params {key}:VALUE")


def _check_combinations(config: RunConfig) -> None:
    settings, spec = config.hyperparams, algorithm_of(config)
    effective = {**spec.defaults(), **settings}
    if settings.get("noise_type") and not (spec.replays and spaces.Box in spec.actions):
        raise config.error(
            "noise_type", f"noise_type: {spec.title} takes no action noise. Remove it, or use ddpg, td3, sac or tqc."
        )
    if settings.get("noise_type") and "action_noise" in settings:
        raise config.error("noise_type", "noise_type and action_noise both set the noise. Keep one.")
    if settings.get("noise_type") and "noise_std" not in settings:
        raise config.error("noise_type", "noise_type needs noise_std too, such as noise_std: 0.1.")
    if "noise_std" in settings and "noise_type" not in settings:
        raise config.error("noise_std", "noise_std needs noise_type too: normal or ornstein-uhlenbeck.")
    if config.n_envs > 1 and spec.single_env:
        raise ConfigError(
            f"{config.algo} plays one env, and {config.env_name} has {config.n_envs}. Use another --algo."
        )
    if config.n_envs > 1 and "episode" in str(effective.get("train_freq")):
        raise config.error(
            "n_envs",
            "With several envs, train_freq must count steps. Add, for example: -params train_freq:1 gradient_steps:-1",
        )
    if settings.get("vec_env_kwargs") and not config.has_workers:
        raise config.error(
            "vec_env_kwargs", "vec_env_kwargs are for worker processes. Add --n-workers N, or remove them."
        )
    for key in settings.get("vec_env_kwargs", {}).keys() - {"start_method"}:
        raise config.error("vec_env_kwargs", f"vec_env_kwargs has no '{key}'. It takes: start_method.")
    if config.n_workers > config.n_envs:
        raise config.error(
            "n_workers",
            f"--n-workers {config.n_workers} is more than n_envs, which is {config.n_envs}. Lower it, or raise n_envs.",
        )
    if config.eval_env not in ("", config.env) and any(
        family_of(env).is_shared for env in (config.env, config.eval_env)
    ):
        raise ConfigError("--eval-env can't be used with a game file. After training, use: evaluate RUN --env OTHER")
    if config.eval_freq < 0 and config.stop_reward is not None:
        raise ConfigError(
            "--stop-reward is confirmed by an evaluation, which a negative --eval-freq turns off. Use --eval-freq 0."
        )
    if config.eval_freq <= 0 and config.stop_patience is not None:
        raise ConfigError("--stop-patience counts evaluations, so it needs a positive --eval-freq.")
    if config.keep_checkpoints is not None and config.save_freq <= 0:
        raise ConfigError("--keep-checkpoints needs checkpoints. Add --save-freq N.")
    if config.engine == "compiled" and spec.ours is None:
        compiled = [name for name, other in ALGORITHMS.items() if other.ours]
        raise ConfigError(f"--engine compiled covers {', '.join(compiled)}, not {config.algo}. Use --engine auto.")


def _check_replay_options(config: RunConfig) -> None:
    settings = without_own_keys(config).hyperparams
    for key in [key for key in BUFFER_KEYS if settings.get(key)]:
        for rival in ("replay_buffer_class", "optimize_memory_usage"):
            if settings.get(rival):
                raise config.error(
                    key, f"{key} needs rl_zoo's own replay buffer, so it can't go with {rival}. Remove one."
                )
    if "temperature" in settings and settings.get("exploration") != "softmax":
        raise config.error(
            "temperature", "temperature is for softmax exploration. Add `exploration: softmax`, or remove it."
        )
    ends = (settings.get("exploration_initial_eps"), settings.get("exploration_final_eps"))
    if settings.get("exploration") == "exponential" and 0 in ends:
        raise config.error(
            "exploration",
            "An exponential schedule never reaches 0. Set exploration_initial_eps and exploration_final_eps above it.",
        )


def _check_imports(config: RunConfig) -> None:
    settings = config.hyperparams
    for key in COMPONENT_KEYS:
        for path, arguments in components(settings, key):
            with as_config_error(config, key):
                target = import_object(path)
                if inspect.isclass(target) or inspect.isroutine(target):
                    check_arguments(target, arguments)
    for key, value in settings.items():
        with as_config_error(config, key):
            build_objects({key: value}, class_keys=key.startswith(("policy_", "replay_", "rollout_")))
    if "policy" in settings:
        with as_config_error(config, "policy_kwargs"):
            check_arguments(policy_class(config), settings.get("policy_kwargs", {}))


def check_settings(config: RunConfig) -> None:
    """The checks that need no env."""
    _check_keys(config)
    _check_own_arguments(config)
    _check_combinations(config)
    _check_replay_options(config)
    check_population(config)
    _check_imports(config)
    if config.hyperparams.get("train_only"):
        if family_of(config.env).is_shared:
            raise config.error("train_only", "train_only: a game trains and is evaluated in one instance. Remove it.")
        _check_imports(config.for_training())
    check_scoring(config)
    check_addons(config)
