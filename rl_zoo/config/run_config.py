"""RunConfig: everything that defines a run, as plain data."""

import dataclasses
import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_zoo.config import objects, scoring
from rl_zoo.config.limits import Limit, limits_of
from rl_zoo.config.settings import Settings, mapping, override, portable, read_setting
from rl_zoo.config.values import MAX_COUNT, Reader, boolean, choice, duration, integer, number, optional, text, words
from rl_zoo.config.yaml_io import dump_yaml
from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue, ConfigError, errors_at
from rl_zoo.core.renames import with_public_paths

DEFAULT_EPISODE_CAP = 100_000
ENV_FORMAT = 2
# Runs that differ in one of these options are different experiments.
_EXPERIMENT_OPTIONS = (
    "algo", "env", "trained_agent", "eval_env", "eval_env_kwargs",
    "stop_reward", "stop_patience", "max_updates", "max_time", "label",
    "metrics", "baselines", "eval_sets", "test_set",
)  # fmt: skip


def _device(value: Any) -> str:
    name = text(value).lower().replace("gpu", "cuda")
    if not re.fullmatch(r"(auto|cpu|cuda|mps|xpu)(:\d+)?", name):
        raise BadValue(f"'{value}' is not a device. Use auto, cpu, cuda, cuda:N, mps or xpu.")
    return name


def _option(default: Any, read: Reader, help: str, *flags: str) -> Any:
    """A run option: a flag, a YAML key and a Python argument of one name."""
    metadata = {"read": read, "help": help, "flags": flags}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Shipped:
    """The settings of a run that came from our files. The user asked for the rest."""

    settings: Settings
    # Whether the user gave a config file of their own.
    has_conf: bool = False
    # A digest of the code that supplied them.
    release: str = ""


@dataclass(frozen=True)
class RunConfig:
    """A fully resolved run. `hyperparams` is its YAML section; the other fields are its options."""

    algo: str = _option(
        "ppo", text, "auto, an algorithm such as ppo or sac, or path/to/file.py:Class; masks pick maskable_ppo"
    )
    env: str = _option("CartPole-v1", text, "an env id, module:Id-v0, path/to/file.py:Class or game.yml")
    hyperparams: Settings = field(default_factory=dict)
    seed: int = _option(-1, integer(-1, 2**32 - 1), "the random seed; -1 draws one")
    sb3_defaults: bool = _option(False, boolean, "use SB3's defaults, not ours, on an unknown env or beneath -conf")
    gym_packages: tuple[str, ...] = _option((), words, "modules to import, which register envs")
    trained_agent: str = _option("", text, "fine-tune this model zip in a new run", "-i")
    truncate_last_trajectory: bool = _option(True, boolean, "with -i and HER, end the saved buffer's open episode")
    trust: bool = _option(False, boolean, "let the code of someone else's run, zip, study or dataset run from now on")

    engine: str = _option("auto", choice("auto", "sb3", "compiled"), "auto, sb3 or compiled")
    compiled_env: bool = _option(True, boolean, "step a compiled env, or a classic task's twin, within the kernels")
    device: str = _option("auto", _device, "the torch device: auto, cpu, cuda, cuda:1, mps")
    gpu_memory_fraction: float | None = _option(
        None, optional(number(0, 1, above=True)), "the share of GPU memory to allow"
    )
    num_threads: int = _option(-1, integer(-1, 4096), "threads for torch; -1 picks by the network's size")
    vec_env: str = _option(
        "auto",
        choice("auto", "dummy", "subproc"),
        "step envs in this process (dummy) or in their own (subproc); auto gives slow simulators workers",
    )
    n_workers: int = _option(0, integer(0, 4096), "step the envs on N processes; 0 leaves it to --vec-env")
    ignore_memory_check: bool = _option(False, boolean, "start even if the run would outgrow free memory")

    eval_freq: int = _option(25_000, integer(), "evaluate every N steps; 0 only at the end; negative never")
    eval_episodes: int = _option(5, integer(1, MAX_COUNT), "episodes per evaluation")
    n_eval_envs: int = _option(1, integer(1, 2**16), "envs used for evaluation")
    eval_env: str = _option("", text, "evaluate on this env instead")
    eval_env_kwargs: Settings = _option({}, mapping, "key:value arguments of the evaluation env")
    max_episode_steps: int = _option(DEFAULT_EPISODE_CAP, integer(1), "cut an evaluation episode after N steps")
    final_episodes: int | None = _option(
        None, optional(integer(0, MAX_COUNT)), "common episodes for the final score (default: up to 100, by the budget)"
    )
    metrics: Settings = _option({}, scoring.metrics, "values of the info to log and score, as in profit:sum soc:last")
    baselines: Settings = _option({}, scoring.baselines, "rules to score beside the agent, as in rules.py:cautious")
    eval_sets: Settings = _option({}, scoring.eval_sets, "named sets of env arguments, each scored at the end")
    test_set: str = _option("", text, "the set that no choice of a model may see (default: the one named test)")
    best_by: str = _option(
        "eval", scoring.objective, "keep the best model by eval (return), train (return), or a metric, as in min:cost"
    )

    stop_reward: float | None = _option(None, optional(number()), "stop once an evaluation reaches this return")
    stop_patience: int | None = _option(None, optional(integer(1)), "stop after N evaluations with no new best")
    max_updates: int | None = _option(None, optional(integer(1)), "stop after N updates (train/n_updates)")
    max_time: float | None = _option(None, optional(duration), "stop after this much training: 90s, 30m, 2h")

    log_folder: str = _option("logs", text, "where run folders go", "-f")
    label: str = _option("", text, "a name for these settings in reports")
    uuid: bool = _option(False, boolean, "add a unique id to the run folder's name", "-uuid")
    save_freq: int = _option(-1, integer(), "save a checkpoint every N steps; negative never")
    keep_checkpoints: int | None = _option(None, optional(integer(1)), "keep only the last N checkpoints")
    save_replay_buffer: bool = _option(False, boolean, "also write replay_buffer.pkl, for -i and for SB3")
    resume_interval: float | None = _option(
        None, optional(duration), "time between resume points (default: 1 to 4 minutes)"
    )
    video_every: int | None = _option(None, optional(integer(1)), "record the agent every N training episodes")

    verbose: int = _option(1, integer(0), "0 is quiet; 1 prints each evaluation; 2 prints SB3's tables too")
    progress: bool = _option(False, boolean, "show the progress bar even when output is not a terminal", "-P")
    log_interval: int = _option(
        -1, integer(), "log, and print a table, every N rollouts or episodes; -1 is the algorithm's default, -2 never"
    )
    tensorboard_log: str = _option("", text, "write TensorBoard events under this folder", "-tb")
    track: bool = _option(False, boolean, "track the run with Weights & Biases")
    wandb_project_name: str = _option("sb3", text, "the W&B project")
    wandb_entity: str | None = _option(None, optional(text), "the W&B team")
    wandb_group: str | None = _option(None, optional(text), "the W&B group")
    wandb_tags: tuple[str, ...] = _option((), words, "tags for the W&B run", "-tags")

    # Where to import an algorithm of the user's. `algo` is then only its name.
    algo_class: str = ""
    # Folders that held the user's modules, so that the run finds them from anywhere.
    import_paths: tuple[str, ...] = ()
    # The order of a Dict observation's keys in training, as the `env` and the `agent` had it. Other envs are given it.
    key_orders: Mapping[str, list[str]] = field(default_factory=dict)
    # The version of how the env is shown to the agent. A stored run keeps its own, as its weights depend on it.
    env_format: int = ENV_FORMAT
    # Whether it is a trial of a search or a member of a population, which is scored only where it is chosen.
    is_candidate: bool = False
    shipped: Shipped | None = field(default=None, compare=False, repr=False)
    # Where each setting was written, for messages.
    places: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, objects.Stored]]:
        """A job or a worker gets the objects that its config names."""
        return vars(self), objects.named_in(self)

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, objects.Stored]]) -> None:
        vars(self).update(state[0])
        objects.receive(state[1])

    @property
    def env_name(self) -> str:
        return env_folder_name(self.env)

    @property
    def title(self) -> str:
        return " ".join(filter(None, (self.algo, self.label, self.env_name, f"seed {self.seed}")))

    @property
    def n_timesteps(self) -> int:
        return int(self.hyperparams["n_timesteps"])

    @property
    def n_envs(self) -> int:
        return int(self.hyperparams.get("n_envs", 1))

    @property
    def has_workers(self) -> bool:
        return self.vec_env == "subproc" or self.n_workers > 0

    @property
    def uses_her(self) -> bool:
        return str(self.hyperparams.get("replay_buffer_class")).endswith("HerReplayBuffer")

    @property
    def normalizes_observations(self) -> bool:
        setting = self.hyperparams.get("normalize")
        return bool(setting.get("norm_obs", True) if isinstance(setting, dict) else setting)

    def error(self, key: str, problem: object) -> ConfigError:
        """An error about one setting, with the place where it was written."""
        return ConfigError(f"{self.places[key]}: {problem}" if key in self.places else str(problem))

    def with_hyperparams(self, **changes: Any) -> "RunConfig":
        return dataclasses.replace(self, hyperparams={**self.hyperparams, **changes})

    def with_overrides(self, overrides: Iterable[tuple[str, Any, str]]) -> "RunConfig":
        """:param overrides: a dotted key, its value, and the place where it was written, if any"""
        hyperparams, places = dict(self.hyperparams), dict(self.places)
        for key, value, place in overrides:
            override(hyperparams, key, value, place)
            if place:
                places[key.partition(".")[0]] = place
        return dataclasses.replace(self, hyperparams=hyperparams, places=places)

    @property
    def held_out_set(self) -> str | None:
        return self.test_set or next((name for name in self.eval_sets if name.lower() == "test"), None)

    @property
    def validation_set(self) -> str | None:
        """The set by which models and settings are chosen."""
        return next((name for name in self.eval_sets if name != self.held_out_set), None)

    @property
    def best_objective(self) -> scoring.Objective:
        return scoring.Objective.parse("return" if self.best_by in ("eval", "train") else self.best_by)

    @property
    def limits(self) -> list[Limit]:
        return limits_of(self.hyperparams)

    def for_training(self) -> "RunConfig":
        """The config of the training env, which has the settings under `train_only` too."""
        place = self.places.get("train_only", "")
        return self.with_overrides((key, x, place) for key, x in self.hyperparams.get("train_only", {}).items())

    def for_evaluation(self, eval_set: str | None = None) -> "RunConfig":
        """The config of the evaluation env. It has the training env's arguments, unless it is another env.

        :param eval_set: the set whose arguments go on top; by default the validation set, if there is one
        """
        is_same = self.eval_env in ("", self.env)
        arguments = {**(self.hyperparams.get("env_kwargs", {}) if is_same else {}), **self.eval_env_kwargs}
        arguments |= self.eval_sets.get(eval_set or self.validation_set or "", {})
        return dataclasses.replace(self.with_hyperparams(env_kwargs=arguments), env=self.eval_env or self.env)

    def with_seed(self) -> "RunConfig":
        """With a seed drawn, if it has none."""
        return self if self.seed >= 0 else dataclasses.replace(self, seed=secrets.randbelow(2**31))

    def say(self, message: str) -> None:
        """Tell the user, unless the run is quiet."""
        if self.verbose:
            note(message)

    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OPTIONS}

    def section(self) -> Settings:
        """The hyperparameters, ready for YAML or JSON."""
        return {key: portable(with_public_paths(value)) for key, value in sorted(self.hyperparams.items())}

    def experiment(self) -> Settings:
        """What sets this experiment apart. Runs that agree on it are seeds of one group."""
        chosen = {name: getattr(self, name) for name in _EXPERIMENT_OPTIONS}
        return {**chosen, **({"algo_class": self.algo_class} if self.algo_class else {}), **self.hyperparams}

    def identity(self) -> str:
        """A digest of the experiment and the seed, by which `--resume auto` and sweeps know a run again."""
        settings = {key: portable(value) for key, value in self.experiment().items()}
        # Defaults are left out, so that an option added in a later release changes no digest.
        given = {
            key: value for key, value in settings.items() if key not in OPTIONS or value != getattr(RunConfig(), key)
        }
        return hashlib.sha256(json.dumps([given, self.seed], sort_keys=True).encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        options = {
            name: list(value) if isinstance(value, tuple) else portable(value) for name, value in self.options().items()
        }
        rare = {name: value for name in ("algo_class", "key_orders", "is_candidate") if (value := getattr(self, name))}
        rare["env_format"] = self.env_format
        rare |= {"shipped": dataclasses.asdict(self.shipped)} if self.shipped else {}
        return {**options, "import_paths": list(self.import_paths), **rare, "hyperparams": self.section()}

    def to_yaml(self) -> str:
        """A config file for `-conf`. Options at their defaults are left out, as are those that only a flag may give."""
        defaults, saved = RunConfig().to_dict(), self.to_dict()
        names = [name for name in OPTIONS if name not in ("algo", "env", "trained_agent", "trust")]
        options = {name: saved[name] for name in names if saved[name] != defaults[name]}
        return dump_yaml({self.env: {"algo": self.algo_class or self.algo, **options, **self.section()}})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "RunConfig":
        return cls(
            hyperparams={key: read_setting(key, value) for key, value in data.get("hyperparams", {}).items()},
            import_paths=tuple(data.get("import_paths", ())),
            algo_class=data.get("algo_class", ""),
            is_candidate=data.get("is_candidate", False),
            shipped=Shipped(**data["shipped"]) if "shipped" in data else None,
            env_format=data.get("env_format", 1),
            key_orders=data.get("key_orders", {}),
            **{name: read_option(name, value) for name, value in data.items() if name in OPTIONS},
        )


OPTIONS = {option.name: option for option in dataclasses.fields(RunConfig) if "read" in option.metadata}


def read_option(name: str, value: Any, place: str = "") -> Any:
    with errors_at(f"{place}: {name}"):
        return OPTIONS[name].metadata["read"](value)


def is_game_file(env: str) -> bool:
    return env.lower().endswith((".yml", ".yaml"))


def env_folder_name(env: str) -> str:
    """`ALE/Pong-v5` as `ALE-Pong-v5`, `file.py:Maze` as `Maze`, and `games/catch.yml` as `catch`."""
    return re.sub(r"[^\w.+-]", "-", Path(env).stem if is_game_file(env) else env.rpartition(":")[2])


def without_version(env: str) -> str:
    return re.sub(r"-v\d+$", "", env)


def means_env(typed: str, env_name: str) -> bool:
    """Whether what a user typed, in any case and with or without a version, picks the env of this folder name."""
    return env_folder_name(typed).lower() in (env_name.lower(), without_version(env_name.lower()))
