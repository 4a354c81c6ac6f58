"""From flags and files to a RunConfig. Defaults give way to a parent run, that to the YAML, and that to flags."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rl_zoo.algos.table import algorithm_name, algorithm_of, with_algorithm_resolved
from rl_zoo.config import objects
from rl_zoo.config.imports import extend_import_path
from rl_zoo.config.run_config import OPTIONS, RunConfig, Shipped, read_option
from rl_zoo.config.sections import (
    Section,
    find_section,
    is_flat,
    is_shipped,
    load_config,
    release_digest,
    shipped_config,
)
from rl_zoo.config.settings import PLAY_KEYS, Settings, flatten, is_fixed_by_weights, override, portable, read_setting
from rl_zoo.config.yaml_io import Document
from rl_zoo.core.console import note
from rl_zoo.core.errors import BadValue, ConfigError, ZooError
from rl_zoo.envs.builder import import_user_modules
from rl_zoo.envs.families.table import FAMILIES
from rl_zoo.envs.registry import family_of, find_spec, resolve_env, stdout_to_stderr
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.trust import admit_run, admit_zip
from rl_zoo.experiment.loading.zip_env import with_env_fitted
from rl_zoo.experiment.loading.zip_settings import algorithms_of, with_zip_settings
from rl_zoo.experiment.resolution.auto import AUTO, choose
from rl_zoo.experiment.resolution.defaults import (
    MASKED_ALGO,
    defaults_for,
    probe_env,
    suits_masked_algo,
    tuned_keys,
    without_clashes,
)
from rl_zoo.experiment.resolution.validation import check_settings
from rl_zoo.experiment.resolution.versions import refuse_retired
from rl_zoo.runs.run_dir import RunDir

DEFAULT_BUDGET = 1_000_000

Say = Callable[[str], None]

_SCORING = ("metrics", "baselines", "eval_sets", "test_set", "final_episodes")
_INHERITED = ("algo", "algo_class", "env", "gym_packages", "eval_env", "eval_env_kwargs", *_SCORING)
# What -params may say of a lone zip that is played.
_LONE_ZIP_KEYS = (*PLAY_KEYS, "policy_kwargs", "action_masks")


def silent(message: str) -> None:
    """A `Say` that says nothing."""


@dataclass
class Request:
    """What the user asked for, and nothing that they left to a default."""

    options: dict[str, Any] = field(default_factory=dict)
    # Key, value and where it came from, in the order given.
    overrides: list[tuple[str, Any, str]] = field(default_factory=list)
    conf: str | None = None
    # Settings to start from in place of the tuned ones, as those of a search.
    base: RunConfig | None = None
    # What earlier work got from our files, to use in place of what they hold today.
    shipped: Shipped | None = None
    may_make_env: bool = True

    def with_settings(self, settings: Settings, place: str) -> "Request":
        """A copy in which `settings`, which may be options or hyperparameters, come last."""
        options = {key: read_option(key, value, place) for key, value in settings.items() if key in OPTIONS}
        overrides = [(key, value, place) for key, value in settings.items() if key not in OPTIONS]
        return dataclasses.replace(self, options={**self.options, **options}, overrides=[*self.overrides, *overrides])

    def without_defaults(self) -> "Request":
        """A copy that takes none of our settings for an unknown env, and so makes no env to fit them to."""
        return dataclasses.replace(self, may_make_env=False)


def _model_path(model: str) -> Path:
    path = Path(model).expanduser().resolve()
    if path.is_dir():
        models = RunDir.open(path).models()
        if not models:
            raise ZooError(f"-i: {model} has no saved model yet. To go on with that run, use --resume.")
        path = models[0]
    if not path.is_file():
        raise ConfigError(f"-i: there is no file {model}. Give a model zip, or a run folder.")
    return path


def _parent(path: Path, request: Request, say: Say) -> RunConfig | None:
    """The config of the run that a model is in, or None for a lone zip."""
    run = RunDir(path.parent)
    if not run.exists():
        return None
    config, archive = admit_run(run, request, say), Archive(path)
    return config if run.is_ours else admit_zip(archive, archive.describe_policy(config), config)


def _implied_by(document: Document, request: Request) -> dict[str, Any]:
    """The algorithm and env of a file that is plainly about one: a run's saved config, or a single section."""
    run = RunDir(Path(document.name).resolve().parent.parent)
    if is_flat(document) and Path(document.name).name == "config.yml" and run.exists():
        saved = admit_run(run, dataclasses.replace(request, conf=None), silent)
        return {
            "algo": saved.algo_class or saved.algo,
            "env": saved.env,
            "gym_packages": saved.gym_packages,
            "import_paths": saved.import_paths,
        }
    implied, entries, path = {}, document.data, ()
    if not is_flat(document):
        if len(document.data) > 1:
            return {}
        ((name, entries),) = document.data.items()
        path = (name,)  # type: ignore[assignment]
        headings = ["default", *(family.name for family in FAMILIES if family.has_section)]
        implied = {} if str(name).lower() in headings else {"env": str(name)}
    for key in ("algo", "env", "gym_packages"):
        if isinstance(entries, dict) and key in entries:
            implied[key] = read_option(key, entries[key], document.place(*path, key))
    return implied


def with_env_resolved(config: RunConfig, say: Say, *, upgrade: bool = False) -> RunConfig:
    """Canonical names for the env and the evaluation env, with the modules that register them."""
    packages = [
        str(Path(name).expanduser().resolve()) if name.endswith(".py") else name for name in config.gym_packages
    ]
    names = {}
    with stdout_to_stderr():
        import_user_modules(dataclasses.replace(config, gym_packages=tuple(packages)))
        for key in ("env", "eval_env") if config.eval_env else ("env",):
            flag = "--" + key.replace("_", "-")
            try:
                names[key], modules = resolve_env(getattr(config, key), say, upgrade=upgrade)
            except BadValue as error:
                refuse_retired(getattr(config, key), flag)
                raise config.error(key, error) from None
            refuse_retired(names[key], flag)
            packages.extend(modules)
    return dataclasses.replace(config, gym_packages=tuple(dict.fromkeys(packages)), **names)  # type: ignore[arg-type]


def _with_names_resolved(config: RunConfig, say: Say, *, upgrade: bool = False) -> RunConfig:
    """The env goes first, as the modules that register it may register the algorithm too."""
    config = with_env_resolved(config, say, upgrade=upgrade)
    if config.algo.lower() == AUTO:
        return dataclasses.replace(config, algo=AUTO)
    try:
        return with_algorithm_resolved(config)
    except BadValue as error:
        raise config.error("algo", f"algo: {error}") from None


def _apply_section(config: RunConfig, section: Section, request: Request) -> RunConfig:
    hyperparams, places, options = dict(config.hyperparams), dict(config.places), {}
    for key, value in section.entries.items():
        key, place = str(key), section.places[key]
        if key in ("trust", "trained_agent"):
            raise ConfigError(f"{place}: '{key}' can be given only on the command line.")
        if key not in OPTIONS:
            override(hyperparams, key, value, place)
        elif key in request.options or key == "env":
            continue
        else:
            options[key] = read_option(key, value, place)
        places[key.partition(".")[0]] = place
    if "gym_packages" in options:
        options["gym_packages"] = (*config.gym_packages, *options["gym_packages"])
    return dataclasses.replace(config, hyperparams=hyperparams, places=places, **options)


def _keep_network(config: RunConfig, saved: RunConfig, say: Say) -> RunConfig:
    """A config file may describe another network than the zip's. It can still say where a class now lives."""
    given, own = (part.hyperparams.get("policy_kwargs", {}) for part in (config, saved))
    free = [key for key in given if key.endswith("_class") or not is_fixed_by_weights(f"policy_kwargs.{key}")]
    ignored = [f"policy_kwargs.{key}" for key in given if key not in free and given[key] != own.get(key)]
    config = config.with_hyperparams(policy_kwargs=own | {key: given[key] for key in free})
    if config.hyperparams.get("use_sde", False) != (use_sde := saved.hyperparams.get("use_sde", False)):
        config, ignored = config.with_hyperparams(use_sde=use_sde), [*ignored, "use_sde"]
    if ignored:
        say(f"The weights fix {', '.join(ignored)}, so the config file's values for these are not used.")
    return config


def _report_changes(parent: RunConfig, config: RunConfig, say: Say) -> None:
    defaults = {"n_envs": 1, "normalize": False, **algorithm_of(config).defaults()}
    before, after = (
        {key: value for key, value in flatten(defaults | part.hyperparams).items() if value not in (None, {}, [])}
        for part in (parent, config)
    )
    changes = [
        f"{key} from {before.get(key, 'unset')} to {after.get(key, 'unset')}"
        for key in sorted({*before, *after} - {"n_timesteps"})
        if before.get(key) != after.get(key)
    ]
    if changes:
        say(f"Of the model's settings, changing {', '.join(changes)}.")


def _starting_point(request: Request, parent: RunConfig | None, implied: dict[str, Any], say: Say) -> RunConfig:
    inherited = {key: getattr(parent, key) for key in (*_INHERITED, "import_paths")} if parent else {}
    options = {**implied, **inherited}
    packages = (*options.get("gym_packages", ()), *request.options.get("gym_packages", ()))
    options.update(request.options, gym_packages=packages)
    options["import_paths"] = tuple(dict.fromkeys([*options.get("import_paths", ()), *_user_folders(request)]))
    if parent and algorithm_name(options["algo"]) != algorithm_name(parent.algo):
        options["algo_class"] = ""
    if str(options.get("algo")).lower() == AUTO and (parent or options.get("trained_agent")):
        raise ConfigError("--algo auto is for a new run, and this one has its algorithm already. Leave out --algo.")
    config = _with_names_resolved(RunConfig(**options), say, upgrade="env" not in request.options)
    if parent is None:
        return config
    if algorithm_of(config).stock != algorithm_of(with_algorithm_resolved(parent)).stock:
        subject = "-i: that model" if config.trained_agent else "-conf: that run"
        raise ConfigError(f"{subject} was trained with {parent.algo}, not {config.algo}. Leave out --algo.")
    hyperparams = dict(parent.hyperparams)
    if "env" in request.options and config.env != parent.env:
        # These describe the parent's env.
        own = {key: getattr(RunConfig(), key) for key in _SCORING if key not in request.options}
        config = dataclasses.replace(config, **own)
        for key in [key for key in ("env_kwargs", "train_only") if hyperparams.pop(key, None)]:
            say(f"The parent's {key} were for {parent.env}, and are not passed to {config.env}.")
    return dataclasses.replace(config, hyperparams=hyperparams)


def _user_folders(request: Request) -> list[str]:
    return [str(Path.cwd()), *([str(Path(request.conf).resolve().parent)] if request.conf else [])]


def _section_for(config: RunConfig, document: Document | None) -> Section:
    """The env's section of the user's file or, without one, of the tuned settings."""
    family, tuned = family_of(config.env), shipped_config(AUTO if config.algo == AUTO else algorithm_of(config).base)
    if document is None and not tuned.exists():
        return Section({}, is_default=True)
    heading = family.name if family.has_section else None
    section = find_section(document or load_config(tuned), config.env, heading, any_version=document is None)
    return dataclasses.replace(section, note=section.note.replace(str(tuned), f"hyperparams/{tuned.name}"))


def resolve_lone_zip(archive: Archive, request: Request, say: Say = note) -> RunConfig:
    """The config with which to play a zip that is in no run. It is that of `-i`, less what only training can refuse."""
    if "env" not in request.options:
        raise ConfigError(f"{archive.path} is in no run folder, and a zip does not record its env. Add --env ID.")
    given = {key.partition(".")[0] for key, _, _ in request.overrides}
    for key in given.difference(_LONE_ZIP_KEYS):
        raise ConfigError(f"-params: playing has no use for '{key}'. It takes: {', '.join(_LONE_ZIP_KEYS)}.")
    config = _starting_point(request, None, {"algo": algorithms_of(archive)[0]}, say)
    if "action_masks" in given.difference(algorithm_of(config).extra_keys):
        raise ConfigError(f"-params: {config.algo} has no setting 'action_masks'. Remove it.")
    tuned = _section_for(config, None)
    tuned.entries = {key: value for key, value in tuned.entries.items() if key in PLAY_KEYS}
    config = _apply_section(config, tuned, request).with_overrides(request.overrides)
    described = with_zip_settings(config, archive, given, say, to_train=False).with_overrides(request.overrides)
    config = admit_zip(archive, described, config)
    config = with_env_fitted(config, archive, given, say, must_fit=True)
    return family_of(config.env).fit_config(config, find_spec(config.env), say)


def _with_conf_opened(request: Request, say: Say) -> Request:
    """A run folder in place of a config file gives its settings. A file may name objects that lie beside it."""
    if not request.conf:
        return request
    path, trust = Path(request.conf).expanduser(), request.options.get("trust", False)
    if path.is_dir() and RunDir(path).exists():
        request = dataclasses.replace(request, conf=None)
        return dataclasses.replace(request, base=admit_run(RunDir(path), request, say))
    for folder in path.absolute().parents[:2]:
        objects.find_in(folder, trust)
    return request


def _shipped_section(
    config: RunConfig, request: Request, document: Document | None, own: Section, say: Say
) -> Section | None:
    """The tuned settings that lie beneath the user's, or None where the user's config is complete in itself."""
    if request.shipped is not None:
        return Section(request.shipped.settings, dict.fromkeys(request.shipped.settings, "the run's settings"))
    if document is not None and not is_shipped(document):
        if config.sb3_defaults:
            return None
        if tuned := tuned_keys(config, own.entries):
            say(f"{document.name} sets {tuned[0]}, so it counts as complete: what it leaves out has SB3's default.")
            return None
        document = None
    section = _section_for(config, document)
    if section.note:
        say(section.note)
    given = [*own.entries, *(key for key, _, _ in request.overrides)]
    return dataclasses.replace(section, entries=without_clashes(section.entries, config, given, say))


def _with_lone_zip(config: RunConfig, archive: Archive, section: Section, request: Request, say: Say) -> RunConfig:
    """The zip's own settings go above the tuned ones, and beneath the user's."""
    given = {str(key).partition(".")[0] for key in (*section.entries, *(key for key, _, _ in request.overrides))}
    before, config = config, with_zip_settings(config, archive, given, say)
    saved = config
    if request.conf:
        config = _keep_network(_apply_section(config, section, request), saved, say)
    config = admit_zip(archive, config.with_overrides(request.overrides), before)
    config = _fine_tuning(_with_names_resolved(config, say), saved, say)
    return with_env_fitted(config, archive, given, say, must_fit=False)


def _fine_tuning(config: RunConfig, saved: RunConfig, say: Say) -> RunConfig:
    # A foreign run's settings that could not be read, and are not given anew, are refused only now.
    for key in saved.places.keys() & config.hyperparams.keys():
        read_setting(key, config.hyperparams[key], saved.places[key])
    _report_changes(saved, config, say)
    archive = Archive(Path(config.trained_agent))
    return dataclasses.replace(
        config, key_orders=saved.key_orders or archive.key_orders(), env_format=archive.env_format
    )


def _fitted_to_env(config: RunConfig, may_change_algo: bool, wants_defaults: bool, say: Say) -> Settings:
    """What we add after a look at an env that has no tuned settings: our defaults, and the use of its masks."""
    spec = algorithm_of(config)
    # Those that replay turn their masks on as the run starts.
    may_mask = "action_masks" in set(spec.extra_keys) - config.hyperparams.keys() and not spec.replays
    if not (may_change_algo or may_mask or wants_defaults):
        return {}
    probe = probe_env(config, reset=may_change_algo or may_mask)
    if probe.has_masks and may_change_algo and suits_masked_algo(config):
        return {"algo": MASKED_ALGO}
    added = defaults_for(config, probe, say) if wants_defaults else {}
    if probe.has_masks and may_mask:
        say(f"{config.env_name} says which actions are valid, so action_masks is on.")
        added["action_masks"] = True
    return added


def _resolve_chosen(request: Request, own: RunConfig, has_conf: bool, notes: list[str]) -> RunConfig:
    """For `--algo auto`, whose choice is stored among the shipped settings.

    :param own: with only the user's settings
    """
    if (shipped := request.shipped) is None:
        algo, reason, settings = choose(family_of(own.env).fit_config(own, find_spec(own.env), silent))
        notes[:] = [f"auto: {algo} for {own.env_name}, as {reason}. To repeat the run, give its folder to -conf."]
        if settings is not None and not own.sb3_defaults:
            settings = without_clashes(settings, dataclasses.replace(own, algo=algo), own.hyperparams, notes.append)
            shipped = Shipped({"algo": algo, **settings}, has_conf, release_digest())
    elif not (algo := shipped.settings.get("algo", "")):
        raise ConfigError("--algo auto did not choose the settings of that work.")
    config = _resolve(dataclasses.replace(request.with_settings({"algo": algo}, ""), shipped=shipped), notes)
    assert config.shipped is not None
    stored = dataclasses.replace(config.shipped, settings={"algo": algo, **config.shipped.settings})
    return dataclasses.replace(config, shipped=stored)


def _resolve(request: Request, notes: list[str]) -> RunConfig:
    say, parent, lone_zip = notes.append, request.base, None
    if request.options.get("trained_agent"):
        path = _model_path(request.options["trained_agent"])
        request = request.with_settings({"trained_agent": str(path)}, "-i")
        # A search that began from this model has its settings already, under the search's own flags.
        if parent is None or parent.trained_agent != str(path):
            parent = _parent(path, request, say)
            lone_zip = None if parent else Archive(path)
    document = load_config(request.conf) if request.conf else None
    implied = {"algo": algorithms_of(lone_zip)[0]} if lone_zip else {}
    implied |= _implied_by(document, request) if document else {}
    config = _starting_point(request, parent, implied, say)

    is_new = parent is None and lone_zip is None
    has_conf = document is not None and not (is_new and is_shipped(document))
    section, shipped = _section_for(config, document) if has_conf else Section({}), None
    if section.note:
        say(section.note)
    if parent is None and (is_new or document is None):
        # These decide whose tuned settings apply.
        first = {key: x for key, x in section.entries.items() if key in ("algo", "gym_packages", "sb3_defaults")}
        config = _with_names_resolved(_apply_section(config, Section(first, section.places), request), say)
        if config.algo == AUTO:
            own = _apply_section(config, section, request).with_overrides(request.overrides)
            return _resolve_chosen(request, dataclasses.replace(own, algo="ppo"), has_conf, notes)
        shipped = _shipped_section(config, request, document, section, say)
    config = _apply_section(_apply_section(config, shipped or Section({}), request), section, request)
    config = _with_names_resolved(config.with_overrides(request.overrides), say)
    if lone_zip is not None:
        config = _with_lone_zip(config, lone_zip, section, request, say)
    elif config.trained_agent and parent is not None:
        config = _fine_tuning(config, parent, say)

    if "n_timesteps" not in config.hyperparams:
        say(f"No n_timesteps is set: training for {DEFAULT_BUDGET:,} steps.")
        config = config.with_hyperparams(n_timesteps=DEFAULT_BUDGET)
    if algorithm_of(config).single_env and config.n_envs > 1:
        say(f"{config.algo} tries its candidates one after another here, so n_envs is 1. The algorithm is the same.")
        config = config.with_hyperparams(n_envs=1)
    family, added = family_of(config.env), {}
    if parent is None:
        config = family.fit_config(config, find_spec(config.env), say)
    check_settings(config)
    may_probe = is_new and request.shipped is None and request.may_make_env and not family.is_shared
    if may_probe and (shipped or _section_for(config, None)).is_default:
        names_algo = "algo" in {**implied, **request.options, **section.entries}
        added = _fitted_to_env(config, not names_algo, shipped is not None and not config.sb3_defaults, say)
    if "algo" in added:
        notes[:] = [f"{config.env_name} says which actions are valid, so the algorithm is {MASKED_ALGO}."]
        config = _resolve(request.with_settings(added, ""), notes)
        assert config.shipped is not None
        supplied = added | config.shipped.settings
    else:
        config = config.with_hyperparams(**added)
        supplied = {key: portable(value) for key, value in {**(shipped.entries if shipped else {}), **added}.items()}
    return dataclasses.replace(config, shipped=request.shipped or Shipped(supplied, has_conf, release_digest()))


def resolve(request: Request, say: Say = note) -> RunConfig:
    """Read and check a request. An env is made only to fit a lone zip or an unknown env. A seed comes later."""
    request = _with_conf_opened(request, say)
    extend_import_path(_user_folders(request))
    # They wait, as a look at the env may change the algorithm that they are about.
    notes: list[str] = []
    try:
        config = _resolve(request, notes)
    finally:
        for message in dict.fromkeys(notes):
            say(message)
    unused = [key for key in config.hyperparams if key.startswith("exploration_")]
    if unused and config.hyperparams.get("exploration", "linear") not in ("linear", "exponential"):
        say(f"With this `exploration`, these have no effect: {', '.join(unused)}.")
    return dataclasses.replace(config, import_paths=_folders_in_use(config.import_paths))


def _folders_in_use(folders: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `folders` that a module was imported from."""
    roots: set[str] = set()
    for name, module in list(sys.modules.items()):
        if (
            "." not in name
            and name not in ("__main__", "__mp_main__", "rl_zoo")
            and (spec := vars(module).get("__spec__") if hasattr(module, "__dict__") else None)
        ):
            roots.update(str(Path(place).parent) for place in spec.submodule_search_locations or [spec.origin or ""])
    return tuple(folder for folder in folders if folder in roots)
