"""The keys of a config section, and how each one's value is read."""

import itertools
import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

from rl_zoo.config import values
from rl_zoo.config.expressions import parse_expression
from rl_zoo.config.imports import canonical_path, names_a_class, path_of
from rl_zoo.config.old_wrappers import upgrade_wrapper
from rl_zoo.config.values import IMPORT, MAX_DEPTH, Reader, boolean, choice, integer, is_null, number, optional
from rl_zoo.config.yaml_io import SkippedObject
from rl_zoo.core.errors import BadValue, ConfigError, brief, did_you_mean, errors_at

Settings = dict[str, Any]

# Keys that the harness acts on, each with its line in the manual's reference. Every other key is the algorithm's.
HARNESS_KEYS = {
    "n_timesteps": "The budget, in steps over all envs. The default is 1,000,000.",
    "n_envs": "The number of envs that are stepped together. ARS always uses one.",
    "normalize": "`true`, or a mapping of arguments for `VecNormalize`, whose `gamma` follows the algorithm's.",
    "rescale_actions": "Whether the agent's continuous actions run from -1 to 1, and are mapped onto the env's bounds.",
    "frame_stack": "The number of observations to stack.",
    "env_wrapper": "Gymnasium wrappers: a dotted path, or a list of `path` and `path: {arguments}`.",
    "vec_env_wrapper": "Wrappers of SB3's vector env, written as for `env_wrapper`.",
    "callback": "SB3 callbacks, written as for `env_wrapper`.",
    "addons": "Add-ons, by name or by path, written as for `env_wrapper`.",
    "env_kwargs": "Arguments of the env, in training, evaluation and play.",
    "monitor_kwargs": "Arguments of `Monitor`, such as `info_keywords`.",
    "vec_env_kwargs": "The `start_method` of worker processes.",
    "noise_type": "The kind of action noise: `normal` or `ornstein-uhlenbeck`.",
    "noise_std": "The standard deviation of that noise.",
    "population": "Train several learners as one run. It takes `kind`, `size`, `rounds`, `space` and `temperature`.",
    "critic_only": "Keys of the observation that the critic sees and the actor does not, for ppo, a2c, sac and tqc.",
    "constraints": "Limits on the mean of a metric over episodes, as in `{cost: {max: 25}}`. `min` works too.",
    "teacher": "A rule, written as for `baselines`, or a run folder. Training starts at its level.",
    "teaching": "How the teacher is used. It takes `steps`, `weight`, `fade` and `data`.",
    "action_items": "The set in the observation whose item k is picked by action k.",
    "max_items": "The most items that a set can hold: a number, or one for each set by name. The default is 32.",
    "ordinary_actions": "With `action_items`, how many of the last actions pick no item. It follows from `max_items`.",
    "set_attention": "The number of layers in which a set's items attend to each other. The default is 0.",
    "train_only": "Values for the training env alone, by dotted key, as in `{env_kwargs.fee: 0}`.",
}
# Keys that can change the task, and that `train_only` can give other values in training.
TASK_KEYS = ("env_kwargs", "env_wrapper", "vec_env_wrapper")
SCHEDULE_KEYS = ("learning_rate", "clip_range", "clip_range_vf", "delta_std")
COMPONENT_KEYS = ("env_wrapper", "vec_env_wrapper", "callback")
# Keys that decide what an agent sees and how it acts, and that its zip does not hold. The rest can't block playing.
PLAY_KEYS = (
    "policy",
    "normalize",
    "rescale_actions",
    "frame_stack",
    "env_wrapper",
    "vec_env_wrapper",
    "env_kwargs",
    "addons",
    "critic_only",
    "action_items",
    "max_items",
    "ordinary_actions",
    "set_attention",
)

_ACTIVATIONS = {
    name.lower(): f"torch.nn.{name}" for name in ("ReLU", "Tanh", "ELU", "GELU", "SiLU", "LeakyReLU", "Sigmoid", "Mish")
}


def plain(value: Any, trail: str | None = None, depth: int = 0) -> Any:
    """`value` as plain data. An object becomes its import path, or else `trail`: the way to it in a Python config."""
    if depth > MAX_DEPTH:
        raise BadValue(f"nested more than {MAX_DEPTH} levels deep.")
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return IMPORT + canonical_path(value) if value.startswith(IMPORT) else value
    if isinstance(value, SkippedObject):
        raise BadValue(f"{value} is not read, as it could run code. Write a plain value or a dotted path.")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Mapping):
        return {key: plain(item, trail and f"{trail}[{key!r}]", depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [plain(item, trail and f"{trail}[{index}]", depth + 1) for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    path = path_of(value) or trail
    if path is None:
        raise BadValue(
            f"{brief(value)} can't be saved with the run. Define it at the top level of an importable module."
        )
    return IMPORT + path


def mapping(value: Any) -> Settings:
    """A mapping, or a `dict(...)` or `{...}` string."""
    if is_null(value):
        return {}
    if isinstance(value, str):
        value = parse_expression(value)
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise BadValue(f"expected a mapping or 'dict(name=value)', not {brief(value)}.")
    return dict(plain(value))


def dotted_path(value: Any) -> str:
    value = plain(value)
    if not isinstance(value, str) or not value.strip():
        raise BadValue(f"expected a dotted path such as package.module.Name, not {brief(value)}.")
    if re.match(r"[\w.]+\(", value.strip()):
        raise BadValue(
            f"{brief(value)} is a call, and config text is never run. Give the name, with its arguments as a mapping."
        )
    return canonical_path(value)


def read_fields(value: Any, readers: Mapping[str, Reader]) -> Settings:
    """A mapping whose known keys are read by `readers`."""
    result = mapping(value)
    for key, item in result.items():
        with errors_at(key, BadValue):
            if key in readers:
                result[key] = readers[key](item)
            elif names_a_class(key) and isinstance(item, str):
                result[key] = dotted_path(item)
    return result


def _layers(value: Any) -> list[int]:
    if not isinstance(value, list | tuple):
        raise BadValue(f"expected a list of layer widths such as [64, 64], not {brief(value)}.")
    return [integer(1, 2**20)(width) for width in value]


def _net_arch(value: Any) -> Any:
    if isinstance(value, str):
        value = parse_expression(value)
    if isinstance(value, list | tuple) and any(isinstance(item, dict) for item in value):
        if len(value) > 1:
            raise BadValue(
                "layers shared by the policy and the value function were dropped in SB3 1.8. "
                "Put them in both lists: dict(pi=[...], vf=[...])."
            )
        value = value[0]
    if isinstance(value, dict):
        return {choice("pi", "vf", "qf")(key): _layers(widths) for key, widths in value.items()}
    return _layers(value)


def _activation(value: Any) -> str:
    path = dotted_path(value).replace("torch.nn.modules.activation.", "torch.nn.")
    return _ACTIVATIONS.get(path.lower(), path)


_POLICY_FIELDS: dict[str, Reader] = {
    "net_arch": optional(_net_arch),
    "activation_fn": _activation,
    "log_std_init": number(),
    "optimizer_kwargs": optional(mapping),
    "features_extractor_kwargs": optional(lambda value: read_fields(value, {"activation_fn": _activation})),
    **dict.fromkeys(("n_critics", "n_quantiles", "lstm_hidden_size", "n_lstm_layers"), integer(1)),
    **dict.fromkeys(("ortho_init", "full_std", "use_expln", "squash_output", "normalize_images", "with_bias"), boolean),
    **dict.fromkeys(("share_features_extractor", "shared_lstm", "enable_critic_lstm", "batch_norm"), boolean),
    "layer_norm": boolean,
    "dropout_rate": optional(number(0, 1)),
}
_NORMALIZE_FIELDS: dict[str, Reader] = {
    **dict.fromkeys(("norm_obs", "norm_reward", "training"), boolean),
    **dict.fromkeys(("clip_obs", "clip_reward", "epsilon"), number(0, above=True, infinite=True)),
    "gamma": number(0, 1),
}
_BUFFER_FIELDS: dict[str, Reader] = {
    "n_sampled_goal": integer(0),
    "goal_selection_strategy": choice("future", "final", "episode"),
    **dict.fromkeys(("handle_timeout_termination", "copy_info_dict"), boolean),
}
_VEC_ENV_FIELDS = {"start_method": optional(choice("fork", "forkserver", "spawn"))}


def _switch_or(read_options: Reader) -> Reader:
    """True, false, or a mapping of options, which means true too."""

    def read(value: Any) -> Any:
        has_options = isinstance(value, Mapping) or (isinstance(value, str) and re.search(r"[({]", value))
        return (read_options(value) or True) if has_options else boolean(value)

    return read


def _schedule(value: Any) -> float | str:
    if callable(value) or (isinstance(value, str) and value.startswith(IMPORT)):
        return str(plain(value))
    if isinstance(value, str) and (match := re.fullmatch(r"([a-z]+)[_ -](.+)", value.strip().lower())):
        if match[1] not in ("lin", "linear"):
            raise BadValue(
                f"there is no schedule '{match[1]}'. Give a number, or lin_{match[2]} for a linear decay to 0."
            )
        return f"lin_{number(0)(match[2])!r}"
    return float(number(0)(value))


def _value_clip(value: Any) -> float | str | None:
    # RL Baselines3 Zoo's files switch it off with a negative number.
    return None if is_null(value) or (isinstance(value, int | float) and value < 0) else _schedule(value)


def _auto_or(reader: Reader) -> Reader:
    def read(value: Any) -> Any:
        if isinstance(value, str) and (match := re.fullmatch(r"auto(?:_(.+))?", value.strip().lower())):
            return f"auto_{number(0, above=True)(match[1])!r}" if match[1] else "auto"
        return reader(value)

    return read


def _train_freq(value: Any) -> int | list[Any]:
    if isinstance(value, str) and re.search(r"\d\W+[a-z]{4}", value.lower()):
        value = re.findall(r"[\w.]+", value)
    if not isinstance(value, list | tuple):
        return int(integer(1)(value))
    if len(value) != 2:
        raise BadValue(f"expected a number of steps, or a pair such as [1, episode], not {brief(value)}.")
    return [integer(1)(value[0]), choice("step", "episode")(str(value[1]).lower().removesuffix("s"))]


def _components(value: Any) -> list[Any]:
    """Wrappers or callbacks, each as `path` or `{path: arguments}`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = parse_expression(value)
    result: list[Any] = []
    for item in [] if is_null(value) else value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Mapping) and len(item) != 1:
            raise BadValue(f"{brief(list(item))} should be one name, with its arguments indented further below it.")
        ((name, arguments),) = item.items() if isinstance(item, Mapping) else [(item, None)]
        path, arguments = upgrade_wrapper(dotted_path(name), mapping(arguments))
        result.append({path: arguments} if arguments else path)
    return result


def _addons(value: Any) -> list[Any]:
    """As wrappers, but with short names. They may also come as one mapping, or as `icm, rnd`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = parse_expression(value)
    if isinstance(value, Mapping):
        value = [{name: arguments} for name, arguments in value.items()]
    elif isinstance(value, str) and not is_null(value):
        value = value.split(",")
    found: Settings = {}
    for name, arguments in components({"": _components(value)}, ""):
        name = name if re.search("[.:]", name) else re.sub("[- ]", "_", name.lower())
        if name in found:
            raise BadValue(f"'{name}' is there twice. Keep one.")
        found[name] = arguments
    return [{name: arguments} if arguments else name for name, arguments in found.items()]


def components(settings: Mapping[str, Any], key: str) -> list[tuple[str, Settings]]:
    """The (dotted path, arguments) pairs under `addons` or one of COMPONENT_KEYS."""
    return [(item, {}) if isinstance(item, str) else next(iter(item.items())) for item in settings.get(key, [])]


_PRIORITY_FIELDS = {**dict.fromkeys(("alpha", "beta", "final_beta"), number(0, 1)), "epsilon": number(0, above=True)}


def _known_fields(value: Any, readers: dict[str, Reader]) -> Settings:
    given = read_fields(value, readers)
    for key in given.keys() - readers.keys():
        raise BadValue(f"it has no '{key}'.{did_you_mean(key, readers)} It takes: {', '.join(readers)}.")
    return given


def _limit(value: Any) -> float | None:
    """A positive bound. `true` is 1, and `false` none."""
    if is_null(value) or str(value).strip().lower() in ("true", "yes", "on", "false", "no", "off"):
        return None if is_null(value) or not boolean(value) else 1.0
    return float(number(0, above=True)(value))


def _exploration(value: Any) -> str | list[list[float]]:
    """A kind by name, or the points of a piecewise schedule."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", "(")):
        value = parse_expression(value)
    points = list(value.items()) if isinstance(value, Mapping) else value
    example = "[step, epsilon] points, such as [[0, 1.0], [1e5, 0.1], [1e6, 0.01]]"
    if str(value).strip().lower() == "piecewise":
        raise BadValue(f"for a piecewise schedule, give its {example}.")
    if not isinstance(points, list | tuple):
        return str(choice("linear", "exponential", "softmax", boltzmann="softmax")(value))
    if not points or not all(isinstance(point, list | tuple) and len(point) == 2 for point in points):
        raise BadValue(f"expected {example}, not {brief(value)}.")
    read = [[integer(0)(step), number(0, 1)(epsilon)] for step, epsilon in points]
    if any(later[0] <= earlier[0] for earlier, later in itertools.pairwise(read)):
        raise BadValue(f"the steps must rise from point to point. Expected {example}.")
    return read


POPULATION_FIELDS: dict[str, Reader] = {
    "kind": choice("pbt", "shared_replay"),
    "size": integer(2, 1024),
    "rounds": integer(1, 10_000),
    "temperature": number(0, above=True),
    "space": mapping,
}


def _population(value: Any) -> Settings:
    is_kind = isinstance(value, str) and not re.search(r"[({]", value)
    return {"kind": "pbt", **_known_fields({"kind": value} if is_kind else value, POPULATION_FIELDS)}


def _train_only(value: Any) -> Settings:
    settings = mapping(value)
    for key in [key for key in settings if key.partition(".")[0] not in TASK_KEYS]:
        raise BadValue(f"it can't hold '{key}'. It takes {', '.join(TASK_KEYS)}, or a dotted key inside one.")
    return settings


def _constraints(value: Any) -> Settings:
    if isinstance(value, list | tuple) and all(isinstance(item, Mapping) for item in value):
        value = {name: bounds for item in value for name, bounds in item.items()}
    found = {}
    for name, bounds in mapping(value).items():
        with errors_at(name, BadValue):
            if not bounds or not (isinstance(bounds, Mapping) or re.search(r"[({]", str(bounds))):
                raise BadValue(f"say which side is limited, as in {name}: {{max: 25}} or {name}: {{min: 25}}.")
            side = choice("max", "min", maximum="max", minimum="min", at_most="max", at_least="min")
            found[name] = own = {side(key): float(number()(bound)) for key, bound in mapping(bounds).items()}
            if len(own) == 2 and own["min"] > own["max"]:
                raise BadValue("its min is above its max, so it can never be kept.")
    return found


def is_saved_agent(path: str) -> bool:
    """Whether a teacher is a run or a zip, and not a rule."""
    return path.endswith(".zip") or (os.path.isabs(path) and not re.search(r"\.py(:|$)", path))


def _teacher(value: Any) -> list[Any]:
    (item,) = value if isinstance(value, list | tuple) and len(value) == 1 else [value]
    path = os.path.expanduser(item).strip() if isinstance(item, str | os.PathLike) else ""
    is_path = path and (os.path.isdir(path) or re.search(r"[/\\]|\.zip$", path))
    if is_path and not re.search(r"\.py(:|$)|^[{\[]", path):
        return [os.path.abspath(path.replace("\\", "/"))]
    if len(found := [] if item == [] else _components(item)) > 1:
        raise BadValue("a run has one teacher. Keep one.")
    return found


def _max_items(value: Any) -> int | Settings:
    size = integer(1, 2**16)
    is_by_name = isinstance(value, Mapping) or (isinstance(value, str) and re.search(r"[({]", value))
    return {name: size(count) for name, count in mapping(value).items()} if is_by_name else int(size(value))


def _layer_count(value: Any) -> int:
    is_switch = str(value).strip().lower() in ("true", "yes", "on", "false", "no", "off")
    return int(boolean(value) if is_switch else integer(0, 16)(value))


_TEACHING_FIELDS = {"steps": integer(0), "weight": number(0), "fade": number(0, 1), "data": values.text}
READERS: dict[str, Reader] = {
    "constraints": _constraints,
    "teacher": _teacher,
    "teaching": lambda value: _known_fields(value, _TEACHING_FIELDS),
    "action_items": optional(values.text),
    "max_items": optional(_max_items),
    "ordinary_actions": optional(integer(0)),
    "set_attention": _layer_count,
    "train_only": _train_only,
    "prioritized_replay": _switch_or(lambda value: _known_fields(value, _PRIORITY_FIELDS)),
    "exploration": _exploration,
    "loss": choice("huber", "squared", mse="squared", l2="squared", smooth_l1="huber"),
    "clip_reward": _limit,
    "max_grad_value": optional(number(0, above=True)),
    "temperature": number(0, above=True),
    **dict.fromkeys(("double_q", "dueling", "action_masks", "rescale_actions"), boolean),
    "policy": dotted_path,
    "critic_only": lambda keys: [] if is_null(keys) else list(values.words(keys)),
    "policy_kwargs": lambda value: read_fields(value, _POLICY_FIELDS),
    "population": optional(_population),
    "normalize": _switch_or(lambda value: read_fields(value, _NORMALIZE_FIELDS)),
    "frame_stack": optional(integer(0, 1024)),
    "n_envs": integer(1, 2**16),
    "noise_type": optional(choice("normal", "ornstein-uhlenbeck", ou="ornstein-uhlenbeck", gaussian="normal")),
    "train_freq": _train_freq,
    "ent_coef": _auto_or(number()),
    "target_entropy": _auto_or(number()),
    "target_kl": optional(number(0, above=True)),
    # QR-DQN clips no gradients by default, and says so with None.
    "max_grad_norm": optional(number(0, infinite=True)),
    "n_top": optional(integer(1)),
    "qf_learning_rate": optional(number(0)),
    "alive_bonus_offset": number(),
    "replay_buffer_kwargs": lambda value: read_fields(value, _BUFFER_FIELDS),
    "monitor_kwargs": lambda value: read_fields(value, {"info_keywords": lambda keys: list(values.words(keys))}),
    "vec_env_kwargs": lambda value: read_fields(value, _VEC_ENV_FIELDS),
    **dict.fromkeys(SCHEDULE_KEYS, _schedule),
    "clip_range_vf": _value_clip,
    **dict.fromkeys(COMPONENT_KEYS, _components),
    "addons": _addons,
    **dict.fromkeys(("env_kwargs", "rollout_buffer_kwargs"), mapping),
    **dict.fromkeys(("replay_buffer_class", "rollout_buffer_class"), optional(dotted_path)),
    **dict.fromkeys(("n_timesteps", "n_steps", "batch_size", "n_epochs", "buffer_size", "policy_delay"), integer(1)),
    **dict.fromkeys(("target_update_interval", "stats_window_size", "n_delta"), integer(1)),
    "n_eval_episodes": integer(1, values.MAX_COUNT),
    **dict.fromkeys(("cg_max_steps", "line_search_max_iter", "sub_sampling_factor"), integer(1)),
    **dict.fromkeys(("learning_starts", "top_quantiles_to_drop_per_net", "n_critic_updates"), integer(0)),
    **dict.fromkeys(("gradient_steps", "sde_sample_freq"), integer(-1)),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "line_search_shrinking_factor"), number(0, 1)),
    **dict.fromkeys(("exploration_initial_eps", "exploration_final_eps"), number(0, 1)),
    "exploration_fraction": number(0, 1, above=True),
    **dict.fromkeys(("vf_coef", "noise_std", "rms_prop_eps", "cg_damping"), number(0)),
    **dict.fromkeys(("target_policy_noise", "target_noise_clip"), number(0)),
    **dict.fromkeys(("normalize_advantage", "use_sde", "use_sde_at_warmup", "use_rms_prop"), boolean),
    **dict.fromkeys(("optimize_memory_usage", "zero_policy"), boolean),
}


def read_setting(key: str, value: Any, place: str = "") -> Any:
    with errors_at(f"{place}: {key}"):
        return READERS.get(key, plain)(value)


def modernize(settings: Settings) -> Settings:
    """Saved settings in today's terms. Before 1.0, SB3 counted the episodes between updates under a key of its own."""
    episodes = settings.get("n_episodes_rollout")
    settings = {key: value for key, value in settings.items() if key != "n_episodes_rollout"}
    return {**settings, "train_freq": [episodes, "episode"]} if isinstance(episodes, int) and episodes > 0 else settings


def is_fixed_by_weights(key: str) -> bool:
    """Whether a trained model leaves no choice in the setting under this dotted key."""
    head, _, rest = key.partition(".")
    if head == "policy_kwargs":
        return not rest.startswith("optimizer_")
    fixed = ("policy", "use_sde", "dueling", "frame_stack", "critic_only", "rescale_actions")
    return head in (*fixed, "action_items", "ordinary_actions", "set_attention") or key in (
        "normalize",
        "normalize.norm_obs",
    )


def override(settings: Settings, key: str, value: Any, place: str = "") -> None:
    """Set one key. `policy_kwargs.net_arch` sets a single entry, and `env_kwargs` merge key by key."""
    head, *trail = key.split(".")
    if trail:
        value = _with_entry(settings.get(head), trail, value, f"{place}: {key}")
    value = read_setting(head, value, place)
    settings[head] = {**settings.get(head, {}), **value} if head == "env_kwargs" else value


def _with_entry(container: Any, trail: list[str], value: Any, place: str) -> Any:
    if not trail:
        return value
    step, *rest = trail
    if isinstance(container, list):
        # An entry of `env_wrapper` or the like, found by its class name.
        pairs = components({"": container}, "") if all(isinstance(item, str | dict) for item in container) else []
        names = [re.split("[.:]", path)[-1] for path, _ in pairs]
        if step not in names:
            raise ConfigError(
                f"{place}: the list has no entry '{step}'. It has: {', '.join(names) or 'no named entries'}."
            )
        return [
            {path: _with_entry(arguments, rest, value, place) if name == step else arguments}
            for name, (path, arguments) in zip(names, pairs, strict=True)
        ]
    container = container if isinstance(container, dict) else {}
    return {**container, step: _with_entry(container.get(step), rest, value, place)}


def _needs_python_syntax(value: Any) -> bool:
    if isinstance(value, dict):
        return not all(isinstance(key, str) for key in value) or any(map(_needs_python_syntax, value.values()))
    return isinstance(value, tuple) or (isinstance(value, list) and any(map(_needs_python_syntax, value)))


def portable(value: Any) -> Any:
    """A setting's value as YAML and JSON can hold it. They have no tuples, so a value with one is written as text."""
    return repr(value) if isinstance(value, dict | list) and _needs_python_syntax(value) else value


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Settings:
    """Nested mappings as one level of dotted keys."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
