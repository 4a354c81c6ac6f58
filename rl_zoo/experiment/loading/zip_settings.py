"""The settings that a model was trained with, read from its zip alone and without running its pickles."""

import base64
import dataclasses
import itertools
import pickletools
import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.algos.table import ALGORITHMS, AlgoSpec, algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import SCHEDULE_KEYS, Settings, modernize, read_setting
from rl_zoo.core.errors import BadValue, ConfigError, ZooError
from rl_zoo.core.state.safe_pickle import read_attributes
from rl_zoo.envs.vector.normalization import read_statistics
from rl_zoo.experiment.loading.archive import Archive

_PICKLE = ":serialized:"
_NORMALIZE_DEFAULTS = {"norm_obs": True, "norm_reward": True, "clip_obs": 10.0, "clip_reward": 10.0, "epsilon": 1e-8}
# In standard deviations: how far statistics may have moved since a model was saved, and still count as its own.
_MAX_DRIFT = 0.5
# SB3 chooses among these buffers itself.
_STOCK_BUFFER = re.compile(r"(stable_baselines3|sb3_contrib)\.common\.")
# Arguments that SB3 adds for its n-step buffer, and those that HER has dropped.
_NOT_BUFFER_SETTINGS = ("n_steps", "gamma", "online_sampling", "max_episode_length")
# Settings that a zip holds under another name.
_SAVED_AS = {"policy": "policy_class", "stats_window_size": "_stats_window_size", "delta_std": "delta_std_schedule"}
# Settings that an old zip lacks, whichever algorithm saved it.
_ADDED_LATER = re.compile(r".*_buffer_.*|n_steps|normalize_advantage|stats_window_size")


def _literals(entry: Settings) -> list[Any]:
    """The strings, bytes and numbers of a pickled entry, in order."""
    operations = pickletools.genops(base64.b64decode(entry[_PICKLE]))
    return [value for code, value, _ in operations if re.search("UNICODE|BINBYTES|BININT|BINFLOAT|^GLOBAL", code.name)]


def _class_path(entry: Settings) -> str:
    module, name = " ".join(map(str, _literals(entry))).split()[:2]
    if module.startswith("cloudpickle"):
        raise BadValue("a class of the script that trained it")
    return f"{module}.{name}"


def _schedule(entry: Settings) -> float | str:
    """SB3's schedules, as classes or as the closures of older releases, and the linear one of its manual."""
    literals = _literals(entry)
    fields = dict(itertools.pairwise(literals))
    floats = [value for value in literals if isinstance(value, float)]
    if "LinearSchedule" in literals and (fields.get("end"), fields.get("end_fraction")) == (0, 1):
        return f"lin_{fields['start']}"
    if "get_linear_fn.<locals>.func" in literals and len(floats) == 3 and floats[:2] == [0, 1]:
        return f"lin_{floats[2]}"
    if len(floats) == 1 and {"ConstantSchedule", "constant_fn.<locals>.func"} & set(literals):
        return floats[0]
    if len(floats) == 1 and {"SimpleLinearSchedule", "linear_schedule.<locals>.func"} & set(literals):
        return f"lin_{floats[0]}"
    raise BadValue("a schedule that is neither constant nor a linear decay to 0")


def _train_freq(entry: Settings) -> int | list[Any]:
    literals = _literals(entry)
    count = next(value for value in literals if isinstance(value, int))
    return [count, "episode"] if {"episode", "EPISODE"} & set(literals) else count


def _noise(entry: Settings) -> Settings:
    """From the text beside the pickle. With several envs, SB3 wraps the noise and only its repr is left."""
    text = entry.get("_base_noise") or f"{entry[':type:']}(mu={entry.get('_mu')}, sigma={entry.get('_sigma')})"
    match = re.search(r"\b(Normal|OrnsteinUhlenbeck)ActionNoise\W+mu=(.*), sigma=(.*)\)", text, re.DOTALL)
    if match and (entry.get("_theta", 0.15), entry.get("_dt", 0.01)) == (0.15, 0.01):
        means, deviations = (set(map(float, re.findall(r"[\d.e+-]+", part))) for part in match.groups()[1:])
        if means == {0} and len(deviations) == 1:
            kind = "normal" if match[1] == "Normal" else "ornstein-uhlenbeck"
            return {"noise_type": kind, "noise_std": deviations.pop()}
    raise BadValue("noise that noise_type and noise_std can't describe")


def _policy_names(spec: AlgoSpec) -> dict[str, str]:
    aliases = spec.stock_class().policy_aliases
    return {f"{policy.__module__}.{policy.__name__}": name for name, policy in aliases.items()}


def _read_entry(spec: AlgoSpec, key: str, entry: Any) -> Settings:
    if not isinstance(entry, dict) or _PICKLE not in entry:
        return {key: entry}
    if match := re.fullmatch(r"<class 'numpy\.((?:float|int)\d+)'>", entry[":type:"]):
        return {key: np.frombuffer(_literals(entry)[-1], match[1]).item()}
    if key == "action_noise":
        return _noise(entry)
    if key in SCHEDULE_KEYS:
        return {key: _schedule(entry)}
    if key == "train_freq":
        return {key: _train_freq(entry)}
    if key == "policy":
        return {key: _policy_names(spec).get(_class_path(entry), _class_path(entry))}
    if key.endswith("_class"):
        return {} if _STOCK_BUFFER.match(_class_path(entry)) else {key: _class_path(entry)}
    if key.endswith("_kwargs"):
        # HER's strategy may be an enum, which is written as GoalSelectionStrategy.FUTURE.
        fields = {name: value for name, value in entry.items() if not name.startswith(":")}
        if not any("<" in str(value) for value in fields.values()):
            strategy = str(fields.get("goal_selection_strategy", "")).rpartition(".")[2].lower()
            return {key: {**fields, **({"goal_selection_strategy": strategy} if strategy else {})}}
    raise BadValue("a pickled object")


def algorithms_of(archive: Archive) -> list[str]:
    """The algorithms that could have saved this zip, the likeliest first. SB3 does not record the class."""
    data = archive.data
    module = data.get("policy_class", {}).get("__module__")

    def misfit(spec: AlgoSpec) -> tuple[bool, int]:
        modules = [path.rpartition(".")[0] for path in _policy_names(spec)]
        keys = [key for key in spec.defaults() if not _ADDED_LATER.fullmatch(key)]
        return module not in modules, sum(_SAVED_AS.get(key, key) not in data for key in keys)

    misfits = {name: misfit(spec) for name, spec in ALGORITHMS.items() if not spec.subclass}
    names = [name for name in misfits if misfits[name] == min(misfits.values())]
    # DDPG is saved as the TD3 that it is built on, with neither delay nor smoothing.
    is_plain = (data.get("policy_delay"), data.get("target_noise_clip")) == (1, 0)
    return sorted(names, key=lambda name: len(ALGORITHMS[name].defaults()) * (1 if is_plain else -1))


def _algorithm_settings(archive: Archive, spec: AlgoSpec) -> tuple[Settings, dict[str, str]]:
    """The settings that are not SB3's defaults, and what each of the entries is that could not be read."""
    data, defaults = archive.data, spec.defaults()
    saved = data | {key: data.get(name) for key, name in _SAVED_AS.items()}
    if "use_rms_prop" in defaults:
        # With RMSprop, A2C writes its optimiser into policy_kwargs.
        saved["use_rms_prop"] = "optimizer_class" in data.get("policy_kwargs", {})
    saved, settings, unread = modernize(saved), {}, {}
    for key in (*defaults, "action_noise", "n_envs"):
        if key == "policy_kwargs" or saved.get(key) is None:
            continue
        try:
            entries = _read_entry(spec, key, saved[key])
            settings.update({name: read_setting(name, value) for name, value in entries.items()})
        except BadValue as error:
            unread[key] = str(error)
        except (ConfigError, TypeError, ValueError, StopIteration):
            unread[key] = "a value that can't be used"
    buffer = settings.get("replay_buffer_kwargs", {})
    settings["replay_buffer_kwargs"] = {key: buffer[key] for key in buffer if key not in _NOT_BUFFER_SETTINGS}
    return {key: value for key, value in settings.items() if value not in ({}, defaults.get(key))}, unread


def _check_statistics(archive: Archive, path: Path) -> None:
    """A file that is not named after the zip may be another agent's. The zip's last observation tells."""
    last, original = map(archive.observation, ("_last_obs", "_last_original_obs"))
    # An on-policy model keeps only its first original observation.
    if not (last and original and "buffer_size" in archive.data) or path == archive.checkpoint_file("vecnormalize"):
        return
    statistics, settings = read_statistics(path), {**_NORMALIZE_DEFAULTS, **read_attributes(path)}
    for key in last.keys() & original.keys():
        name = "obs" if key is None else f"obs.{key}"
        if (mean := statistics.get(f"{name}.mean")) is None or not mean.shape == last[key].shape[1:] == original[
            key
        ].shape[1:]:
            continue
        scaled = (original[key] - mean) / np.sqrt(statistics[f"{name}.var"] + settings["epsilon"])
        if np.abs(scaled.clip(-settings["clip_obs"], settings["clip_obs"]) - last[key]).mean() > _MAX_DRIFT:
            raise ZooError(
                f"The statistics in {path} are not those that {archive.path} was trained with: they scale its last "
                f"observation differently. Save its own as {archive.checkpoint_file('vecnormalize')} (or copy these "
                "there, to use them anyway) or, if its observations were raw, add: -params normalize:false"
            )


def _report_statistics(archive: Archive, paths: list[Path], say: Callable[[str], None]) -> None:
    others = f", and not those in {', '.join(map(str, paths[1:]))}" if paths[1:] else ""
    say(f"Using the normalisation statistics in {paths[0]}{others}.")
    if (apart := archive.steps_apart(paths[0])) > archive.data.get("n_envs", 1):
        say(f"They were saved {apart:,} steps apart from {archive.path.name}. Check that they are this agent's.")


def _normalization(archive: Archive, config: RunConfig, gamma: float, say: Callable[[str], None]) -> Settings:
    """The `normalize` setting, unless neither the zip nor a file beside it tells."""
    if paths := archive.statistics_files(config.env_name):
        _check_statistics(archive, paths[0])
        _report_statistics(archive, paths, say)
        saved, source = read_attributes(paths[0]), paths[0]
    elif archive.has_statistics:
        clipping = "" if archive.normalizer_settings else ", with the default clip_obs, as it does not record its own"
        say(f"Using the normalisation statistics inside {archive.path}{clipping}.")
        observes = any(name.startswith("obs.") for name in archive.statistics(config.env_name))
        saved, source = archive.normalizer_settings or {"norm_obs": observes}, archive.path
    elif archive.was_normalized is not None:
        return {"normalize": archive.was_normalized}
    else:
        return {}
    defaults: Settings = {**_NORMALIZE_DEFAULTS, "gamma": gamma, "norm_obs_keys": []}
    arguments = {key: saved[key] for key in defaults if saved.get(key) not in (None, defaults[key])}
    return {"normalize": read_setting("normalize", arguments, str(source))}


def with_zip_settings(
    config: RunConfig, archive: Archive, given: Collection[str], say: Callable[[str], None], *, to_train: bool = True
) -> RunConfig:
    """`config` with the zip's settings. Those that no zip holds, such as the env's wrappers, stay.

    :param given: the settings that the user chose, which the caller puts back
    """
    spec, names = algorithm_of(config), algorithms_of(archive)
    described = archive.describe_policy(config, to_train=to_train)
    for key, value in described.hyperparams["policy_kwargs"].items():
        if str(value).startswith("__main__.") and key not in config.hyperparams.get("policy_kwargs", {}):
            name = value.removeprefix("__main__.")
            raise ConfigError(
                f"{archive.path} needs {name}, a class of the script that trained it. "
                f"Say where it is: -params policy_kwargs.{key}:path/to/file.py:{name}"
            )
    if spec.base not in names:
        say(f"{archive.path} was trained with {names[0]}, so {config.algo} takes only its network.")
        settings = described.hyperparams
    else:
        say(f"Using the {config.algo} settings saved in {archive.path}.")
        saved, unread = _algorithm_settings(archive, spec)
        replaced = {*spec.defaults(), "noise_type", "noise_std"} - {"policy_kwargs", *unread}
        settings = {key: value for key, value in described.hyperparams.items() if key not in replaced} | saved
        if not to_train and "policy" in unread.keys() - given:
            raise ConfigError(
                f"The policy of {archive.path} is {unread['policy']}. "
                "Say where it is: -params policy:path/to/file.py:Class"
            )
        for key, kind in unread.items() if to_train else ():
            used = {**spec.defaults(), "policy": "the default", **settings}.get(key) or "none"
            say(f"{key} in {archive.path} is {kind}, and is not kept. Using {used}; set it with -params.")
    if "normalize" not in given or config.hyperparams.get("normalize"):
        settings = settings | _normalization(archive, config, settings.get("gamma", 0.99), say)
    places = {key: str(archive.path) for key in settings if settings[key] != config.hyperparams.get(key)}
    return dataclasses.replace(config, hyperparams=settings, places={**config.places, **places})
