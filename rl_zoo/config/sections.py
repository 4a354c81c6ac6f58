"""Finding the section for an env in a YAML, JSON or Python config."""

import re
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import xxhash

from rl_zoo.config.imports import import_module
from rl_zoo.config.run_config import OPTIONS, env_folder_name, without_version
from rl_zoo.config.settings import READERS, plain
from rl_zoo.config.yaml_io import Document, read_yaml
from rl_zoo.core.errors import BadValue, ConfigError, did_you_mean, errors_at


@dataclass
class Section:
    """One env's entries as they were typed, with the place of each."""

    entries: dict[str, Any]
    places: dict[str, str] = field(default_factory=dict)
    # What to tell the user, if this is not the env's own section.
    note: str = ""
    is_default: bool = False


def shipped_config(algo: str) -> Path:
    package = Path(__file__).parent.parent
    # A wheel carries the files inside the package; a clone has them at its root.
    root = package if (package / "hyperparams" / "ppo.yml").exists() else package.parent
    return root / "hyperparams" / f"{algo}.yml"


def load_config(source: str | Path) -> Document:
    """Read a YAML or JSON file, or import a Python file or module that defines `hyperparams`."""
    path = Path(source).expanduser()
    could_be_module = not path.exists() and path.suffix.lower() not in (".yml", ".yaml", ".json", ".txt")
    if path.suffix == ".py" or (could_be_module and re.fullmatch(r"[\w.]+", str(source))):
        name = str(path.resolve()) if path.suffix == ".py" else str(source)
        with errors_at(source):
            module = import_module(name)
            if not isinstance(getattr(module, "hyperparams", None), dict):
                raise BadValue("it must define a dict named 'hyperparams', with one entry per env.")
            document = Document(str(source), plain(module.hyperparams, f"{name}:hyperparams"))
    else:
        document = read_yaml(path)
    if not document.data:
        raise ConfigError(
            f"{source} is empty. It needs a section such as 'CartPole-v1:' or 'default:', with settings below it."
        )
    if not isinstance(document.data, dict):
        raise ConfigError(
            f"{source}, line 1: expected sections such as 'CartPole-v1:', each with 'key: value' lines below it."
        )
    return document


def is_shipped(document: Document) -> bool:
    path = Path(document.name).resolve()
    return path == shipped_config(path.stem).resolve()


@cache
def release_digest() -> str:
    """Of the package's code, which changes with each upgrade, also in a clone where the version does not."""
    paths = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return xxhash.xxh3_64_hexdigest(b"".join(path.read_bytes() for path in paths))


def _is_setting(key: object) -> bool:
    return str(key).split(".")[0] in READERS or key in OPTIONS


def is_flat(document: Document) -> bool:
    """Whether the file is one section with no heading, as a run's saved `config.yml` is."""
    return not any(isinstance(value, dict | None) and not _is_setting(key) for key, value in document.data.items())


def _section_name(document: Document, env: str, family: str | None, any_version: bool) -> Any:
    if env in document.data:
        return env
    keys = {key: env_folder_name(str(key)).lower() for key in document.data}
    wanted = env_folder_name(env).lower()
    for name in (wanted, without_version(wanted)):
        matches = [key for key, spelling in keys.items() if spelling == name]
        if len(matches) > 1:
            raise ConfigError(
                f"{document.place(matches[1])}: '{matches[0]}' and '{matches[1]}' name the same env. Keep one."
            )
        if matches:
            return matches[0]
    versions = [key for key in keys if any_version and without_version(keys[key]) == without_version(wanted)]
    fallbacks = [key for name in (family, "default") for key, spelling in keys.items() if spelling == name]
    if not versions + fallbacks:
        raise ConfigError(
            f"{document.name} has no section for {env} and no 'default' one. "
            f"Its sections: {', '.join(map(str, list(keys)[:8]))}. Add one, or name one of these with --env."
        )
    return (versions + fallbacks)[0]


def find_section(document: Document, env: str, family: str | None = None, *, any_version: bool = False) -> Section:
    """The env's own section, or else its family's (`atari`), or else `default`.

    :param any_version: whether a section for another version of the env will do
    """
    if is_flat(document):
        return Section(dict(document.data), {key: document.place(key) for key in document.data})
    name = _section_name(document, env, family, any_version)
    for key in filter(_is_setting, document.data):
        raise ConfigError(f"{document.place(key)}: '{key}' is outside every section. Indent it under '{name}:'.")
    entries = document.data[name]
    if not isinstance(entries, dict):
        raise ConfigError(f"{document.place(name)}: section '{name}' needs 'key: value' lines, indented below it.")
    note = ""
    if without_version(env_folder_name(str(name)).lower()) != without_version(env_folder_name(env).lower()):
        near = "" if any_version else did_you_mean(env, [str(key) for key in document.data if key != name])
        note = f"{document.name} has no section for {env}: using '{name}'.{near}" if name != family else ""
    elif env_folder_name(str(name)).lower() != env_folder_name(env).lower():
        note = f"Using the settings of {name} for {env}."
    return Section(dict(entries), {key: document.place(name, key) for key in entries}, note, name == "default")
