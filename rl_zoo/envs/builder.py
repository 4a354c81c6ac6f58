"""The one env builder, for training, evaluation and play.

The order is: env, Monitor, env wrappers, add-ons, vectorise, vec wrappers, add-ons, normalise, stack, transpose.
An env that is a vector already, or has many agents, joins at the vec wrappers.
"""

import contextlib
import dataclasses
import inspect
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial, wraps
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage, is_vecenv_wrapped

from rl_zoo.config.arguments import arguments_for, check_arguments
from rl_zoo.config.imports import extend_import_path, import_module, import_object
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.scenarios import in_first_scenario
from rl_zoo.config.settings import components
from rl_zoo.core.console import note_once
from rl_zoo.core.errors import BadValue, describe
from rl_zoo.core.libraries import raised_in_user_code
from rl_zoo.core.spaces import is_integer_box, parts_of, set_role
from rl_zoo.envs.adapters import gives_reward_vectors, layers_of, with_monitor_on_raw_rewards
from rl_zoo.envs.baselines import PlayedByRule, RuleSpec
from rl_zoo.envs.batches.building import IsBatch, build_batches, needs_size
from rl_zoo.envs.families.table import batch_family, family_of_class
from rl_zoo.envs.recorder import make_restorable
from rl_zoo.envs.registry import family_of, find_spec, stdout_to_stderr
from rl_zoo.envs.running_statistics import refuse_running_statistics
from rl_zoo.envs.vector.base import VecOptions
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.normalization import declare_floats, make_normalizer
from rl_zoo.envs.vector.stack import keep_stack_in_planes, vec_layers
from rl_zoo.envs.vector.standard_spaces import in_key_order
from rl_zoo.envs.vector.workers import EnvWorkerError, WorkerVecEnv
from rl_zoo.envs.wrappers.general import Env, HistoryWrapper, HistoryWrapperObsDict

Role = Literal["train", "evaluate"]


def import_user_modules(config: RunConfig) -> None:
    extend_import_path(config.import_paths)
    for module in config.gym_packages:
        with as_config_error(config, "gym_packages"):
            import_module(module)


@contextlib.contextmanager
def as_config_error(config: RunConfig, key: str, subject: str = "") -> Iterator[None]:
    """Report a library's refusal as a fault of one setting. An error in the user's own code keeps its traceback."""
    prefix = f"{subject or key}: "
    try:
        yield
    except BadValue as error:
        raise config.error(key, prefix + str(error)) from None
    except (
        TypeError,
        ValueError,
        AssertionError,
        LookupError,
        RuntimeError,
        AttributeError,
        gym.error.Error,
    ) as error:
        if isinstance(error, EnvWorkerError) or raised_in_user_code(error):
            raise
        raise config.error(key, prefix + describe(error).partition(": ")[2].partition(" was raised from")[0]) from None


def _wrap(config: RunConfig, key: str, env: Any, expected: type) -> Any:
    for path, arguments in components(config.hyperparams, key):
        with as_config_error(config, key, f"{key}: {path}"):
            wrapper = import_object(path)
            if not callable(wrapper) or (inspect.isclass(wrapper) and not issubclass(wrapper, expected)):
                raise BadValue(
                    f"not a wrapper of a {expected.__name__}. "
                    "Check whether it belongs in env_wrapper or vec_env_wrapper."
                )
            check_arguments(wrapper, arguments)
            is_stored = config.env_format == 1 and wrapper in (HistoryWrapper, HistoryWrapperObsDict)
            env = wrapper(env, **arguments_for(wrapper, arguments), **({"as_floats": False} if is_stored else {}))
            if not isinstance(env, expected):
                raise BadValue(f"it returned {type(env).__name__}, not a {expected.__name__}.")
    return env


def _creator(spec: EnvSpec) -> Any:
    return load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point


def _make_single(config: RunConfig, spec: EnvSpec, arguments: dict[str, Any]) -> Env:
    """`gym.make`, which raises IsBatch for a vector env. Only a call tells what a function makes."""
    creator = _creator(spec)
    if needs_size(creator, {**spec.kwargs, **arguments}) or (inspect.isclass(creator) and batch_family(creator)):
        raise IsBatch.of(config)
    if inspect.isclass(creator):
        return gym.make(spec, **arguments)

    @wraps(creator)
    def create(**given: Any) -> Any:
        if batch_family(type(made := creator(**given))):
            made.close()
            raise IsBatch.of(config)
        return made

    env = gym.make(dataclasses.replace(spec, entry_point=create), **arguments)
    env.unwrapped.spec.entry_point = spec.entry_point  # type: ignore[union-attr]
    return env


def _make_env(config: RunConfig, spec: EnvSpec, render_mode: str | None, rule: RuleSpec | None = None) -> Env:
    """One env, with no Monitor and none of the config's wrappers."""
    import_user_modules(config)
    with as_config_error(config, "env_kwargs", config.env), stdout_to_stderr(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(is out of date|Overriding|render_mode|not in the possible).*")
        creator = _creator(spec)
        arguments = arguments_for(creator, config.hyperparams.get("env_kwargs", {}))
        check_arguments(
            creator, {key: None for key in arguments if key not in ("max_episode_steps", "disable_env_checker")}
        )
        if render_mode is not None:
            with contextlib.suppress(BadValue):
                check_arguments(creator, {"render_mode": None})
                arguments["render_mode"] = render_mode
        env = _make_single(config, spec, arguments)
    declared = env.unwrapped.observation_space
    if (ordered := in_key_order(declared, config.key_orders.get("env", ()))) is not declared:
        env.unwrapped.observation_space = ordered
    if render_mode is not None and env.render_mode is None:
        env.unwrapped.render_mode = render_mode
    env = family_of_class(type(env.unwrapped)).wrap(make_restorable(env))
    return PlayedByRule(env, rule) if rule else env


def _check_statistics(config: RunConfig, key: str, layers: list[Any]) -> None:
    try:
        refuse_running_statistics(layers)
    except BadValue as error:
        if config.env_format > 1:
            raise config.error(key, f"{config.env_name}: {error}") from None
        note_once(f"Warning: this agent's score in {config.env_name} can't be relied on, as {error}")


def _wrap_env(config: RunConfig, extra: Callable[[Env], Env] | None, monitor: Monitor) -> Env:
    """The config's wrappers go above the Monitor, which scores the env's own reward, unless that is a vector."""
    is_movable = config.env_format > 1
    if is_movable and gives_reward_vectors(monitor):
        for checker in (layer for layer in layers_of(monitor) if isinstance(layer, gym.wrappers.PassiveEnvChecker)):
            # It would warn that the reward is no number.
            checker.checked_step = checker.checked_data_reuse = True
        monitor.env = _wrap(config, "env_wrapper", monitor.env, gym.Env)
        env = with_monitor_on_raw_rewards(monitor)
    else:
        env = _wrap(config, "env_wrapper", with_monitor_on_raw_rewards(monitor) if is_movable else monitor, gym.Env)
    _check_statistics(config, "env_wrapper", layers_of(env))
    env = extra(env) if extra else env
    return family_of_class(type(env.unwrapped)).optimize(env)


def _check_no_env_addons(config: RunConfig, env: VecEnv, wrap_env: Callable[[Env], Env]) -> None:
    blank = gym.Env[Any, Any]()
    blank.observation_space, blank.action_space = env.observation_space, env.action_space
    if wrap_env(blank) is not blank:
        problem = f"an add-on wraps single envs, and {config.env_name} steps its own envs together."
        raise config.error("addons", f"addons: {problem} Use its wrap_vec hook in place of wrap_env.")


def _normalized_keys(config: RunConfig, space: spaces.Space[Any]) -> list[str | None]:
    """The keys of the parts that `normalize` scales. Discrete parts become one-hot, and need no statistics."""
    setting, parts = config.hyperparams.get("normalize"), parts_of(space)
    given = setting.get("norm_obs_keys") if isinstance(setting, dict) and isinstance(space, spaces.Dict) else None
    for key in set(given or ()) - set(parts):
        raise config.error("normalize", f"norm_obs_keys: there is no key {key!r}. Choose from {list(parts)}.")
    for key in [key for key in given or () if set_role(parts[key])]:
        raise config.error("normalize", f"norm_obs_keys: '{key}' is a set, whose network scales its items. Remove it.")
    boxes = [key for key, part in parts.items() if isinstance(part, spaces.Box) and not set_role(part)]
    return list(given or boxes) if config.normalizes_observations else []


def has_sets(env: VecEnv) -> bool:
    return any(map(set_role, parts_of(env.observation_space).values()))


def _normalize(config: RunConfig, role: Role, env: VecEnv, replays: bool) -> VecEnv:
    setting = config.hyperparams.get("normalize")
    if not setting:
        return env
    arguments = {"gamma": config.hyperparams.get("gamma", 0.99), **(setting if isinstance(setting, dict) else {})}
    if role != "train":
        arguments.update(training=False, norm_reward=False)
    scaled = _normalized_keys(config, env.observation_space)
    if isinstance(env.observation_space, spaces.Dict):
        arguments["norm_obs_keys"] = scaled or None
    if not scaled and has_sets(env):
        arguments["norm_obs"] = False
    with as_config_error(config, "normalize"):
        check_arguments(VecNormalize, arguments)
        normalizer = make_normalizer(env, arguments)
    # An agent of env format 1 has learnt from, and stored, what a stack or a replay buffer of integers kept.
    if config.env_format > 1 or not (replays or config.hyperparams.get("frame_stack")):
        declare_floats(normalizer)
    elif not replays and any(is_integer_box(parts_of(normalizer.observation_space)[key]) for key in scaled):
        note_once("Warning: this agent learnt from normalised values that were cut to integers. Train a new one.")
    return normalizer


def _has_channels_last(space: spaces.Space[Any]) -> bool:
    return is_image_space(space) and not is_image_space_channels_first(space)  # type: ignore[arg-type]


def _stack_and_transpose(config: RunConfig, env: VecEnv) -> VecEnv:
    if config.hyperparams.get("frame_stack"):
        with as_config_error(config, "frame_stack"):
            if has_sets(env):
                raise BadValue("a set's items have no order by which to stack them. Remove it, or use ppo_lstm.")
            env = VecFrameStack(env, config.hyperparams["frame_stack"])
        keep_stack_in_planes(env)
    images = {key: part for key, part in parts_of(env.observation_space).items() if is_image_space(part)}
    if not any(map(_has_channels_last, images.values())) or is_vecenv_wrapped(env, VecTransposeImage):
        return env
    if not all(map(_has_channels_last, images.values())):
        shapes = ", ".join(f"{key} is {part.shape}" for key, part in images.items())
        problem = f"{config.env_name} has images with their channels first and others with them last: {shapes}."
        raise config.error("env", f"{problem} Give them all as (height, width, channels).")
    return VecTransposeImage(env)


def _with_view(config: RunConfig, role: Role, env: VecEnv, replays: bool) -> VecEnv:
    """Normalised, stacked and transposed, as the policy is to see it."""
    scaled = _normalized_keys(config, env.observation_space)
    raw = [part for key, part in parts_of(env.observation_space).items() if key not in scaled]
    if replays and (config.hyperparams.get("frame_stack") or any(map(_has_channels_last, raw))):
        # A replay buffer stores what VecNormalize receives, so that must already have the policy's shape.
        return _normalize(config, role, _stack_and_transpose(config, env), replays)
    return _stack_and_transpose(config, _normalize(config, role, env, replays))


def build_env(
    config: RunConfig,
    role: Role,
    *,
    n_envs: int,
    seed: int,
    replays: bool = False,
    masks: bool = False,
    render_mode: str | None = None,
    monitor_dir: Path | None = None,
    seeds_episodes: bool = False,
    rule: RuleSpec | None = None,
    wrap_env: Callable[[Env], Env] | None = None,
    wrap_vec: Callable[[VecEnv], VecEnv] | None = None,
) -> VecEnv:
    """Build the vector env of a run. Outside training, statistics are frozen and rewards are not normalised.

    An env that is a vector already may have another size than `n_envs`, so ask the result for its `num_envs`.

    :param replays: whether the algorithm learns from a replay buffer
    :param masks: whether the algorithm needs action masks
    :param seeds_episodes: whether the k-th episode is reset with `seed + k`, on however many envs they are played
    :param rule: a baseline that acts in the agent's place
    :param wrap_env: the add-ons' wrappers of each env, and `wrap_vec` those of the vector env
    """
    config = in_first_scenario(config.for_training() if role == "train" else config)
    import_user_modules(config)
    spec, family = find_spec(config.env), family_of(config.env)
    family.check_vector(config, n_envs)
    if render_mode == "rgb_array" and sys.platform == "linux" and not os.environ.get("DISPLAY"):
        # Without it, pygame's search for a Wayland display prints an error.
        os.environ.setdefault("XDG_RUNTIME_DIR", tempfile.gettempdir())
        family.prepare_rendering()
    workers = {**config.hyperparams.get("vec_env_kwargs", {}), "seed": seed, "n_workers": config.n_workers or n_envs}
    monitor_arguments = dict(config.hyperparams.get("monitor_kwargs", {}))
    monitor_arguments.update(
        {key: tuple(value) for key, value in monitor_arguments.items() if key.endswith("_keywords")}
    )
    options = VecOptions(
        label=config.env_name if role == "train" else f"In evaluation, {config.env_name}",
        cap=None if role == "train" else config.max_episode_steps,
        masks=masks,
        next_masks=masks and replays and role == "train",
        key_order=tuple(config.key_orders.get("agent", ())),
        rescale_actions=bool(config.hyperparams.get("rescale_actions")),
        discrete_integers=config.env_format > 1,
        widens_float16=config.env_format > 1 and config.normalizes_observations,
        metrics=config.metrics,
        seed_step=n_envs if seeds_episodes else 0,
        rule=rule,
        **{key: config.hyperparams.get(key) for key in ("max_items", "action_items", "ordinary_actions")},
    )
    singles: VecEnv | None = None
    with contextlib.suppress(IsBatch):
        singles = make_vec_env(
            partial(_make_env, config, spec, render_mode, rule),
            n_envs=n_envs,
            seed=seed,
            monitor_dir=None if monitor_dir is None else str(monitor_dir),
            monitor_kwargs=monitor_arguments,
            wrapper_class=partial(_wrap_env, config, wrap_env),
            vec_env_cls=WorkerVecEnv if config.has_workers else LocalVecEnv,  # type: ignore[arg-type]
            vec_env_kwargs={"options": options, **(workers if config.has_workers else {})},
        )
    if (env := singles) is None:
        with as_config_error(config, "env", config.env_name), stdout_to_stderr():
            env = build_batches(config, spec, _creator(spec), options, n_envs, seed, render_mode, monitor_dir)
    with contextlib.ExitStack() as on_error:
        on_error.callback(env.close)
        if options.action_items and singles is None:
            problem = f"action_items: {config.env_name} steps its own envs together. Give the class of a single env."
            raise config.error("action_items", problem)
        if wrap_env and singles is None:
            _check_no_env_addons(config, env, wrap_env)
        env = _wrap(config, "vec_env_wrapper", env, VecEnv)
        _check_statistics(config, "vec_env_wrapper", vec_layers(env))
        env = _with_view(config, role, wrap_vec(env) if wrap_vec else env, replays)
        on_error.pop_all()
    return env
