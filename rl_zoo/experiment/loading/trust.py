"""The one way by which stored settings come to be built: those of a run, a zip, a trial or a dataset.

What the user made or has trusted passes. Anything else may name only the known libraries, and what the command names.
"""

import contextlib
import dataclasses
import hashlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, Protocol

import xxhash
import zstandard

from rl_zoo.config import objects, user_modules
from rl_zoo.config.imports import canonical_path, extend_import_path
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.config.sections import load_config
from rl_zoo.config.settings import Settings, read_setting
from rl_zoo.config.values import IMPORT
from rl_zoo.core import signing
from rl_zoo.core.errors import ConfigError
from rl_zoo.core.signing import NeedsTrust
from rl_zoo.core.state.pickle_scan import Use, uses_in
from rl_zoo.datasets.types import Dataset
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.known import is_known_use, unknown_names, unknown_text
from rl_zoo.runs import peer
from rl_zoo.runs.relocation import relocate
from rl_zoo.runs.run_dir import RunDir

Say = Callable[[str], None]

_OBJECT = re.compile(rf"({IMPORT})?{objects.MODULE.pattern}:\w+")


class Command(Protocol):
    """What the user asked for, as a `Request` holds it."""

    options: dict[str, Any]
    overrides: list[tuple[str, Any, str]]
    conf: str | None


def _texts(value: object) -> Iterator[str]:
    """All the text in nested settings, as it was typed and as it is read."""
    if isinstance(value, RunConfig):
        value = [*value.options().values(), value.algo_class, value.hyperparams]
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _texts([key, item])
            with contextlib.suppress(ConfigError):
                if isinstance(item, str):
                    yield from _texts(read_setting(str(key), item))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value


def _spelling(name: str) -> str:
    """One for each thing, however a path to it is written."""
    if "\0" in name:
        return name
    name = canonical_path(name)
    return os.path.realpath(os.path.expanduser(name)) if name.endswith(".py") or is_game_file(name) else name


def _spellings(named: object) -> set[str]:
    # `module:Id-v0` is stored as an id and a package.
    return {_spelling(part) for text in _texts(named) for part in (text, text.rpartition(":")[0]) if part}


def _named_by(command: Command, named: object) -> set[str]:
    conf = command.conf and not Path(command.conf).expanduser().is_dir() and load_config(command.conf).data
    return _spellings([command.options, [{key: value} for key, value, _ in command.overrides], conf, named])


def _file_of(name: str, folders: Sequence[str]) -> Path | None:
    """The user's or a stranger's file that holds this code. Nothing is imported."""
    path = _spelling(name)
    if match := re.fullmatch(r"(.+\.(py|ya?ml))(:.+)?", path):
        return Path(match[1]) if os.path.isfile(match[1]) else None
    found, places = None, [*folders, os.getcwd()]
    for part in re.split("[.:]", path):
        if not (part.isidentifier() and (spec := PathFinder.find_spec(part, places))):
            break
        # A folder with no `__init__.py` has no file of its own.
        found = Path(spec.origin) if spec.origin else found
        places = [os.path.join(place, part) for place in places]
    return found


def _with_files(names: Iterable[str], config: RunConfig) -> list[str]:
    """For a message: each name, with the file that it leads to."""
    found = {name.removeprefix(IMPORT): _file_of(name, config.import_paths) for name in names}
    return [name if not path or str(path) in name else f"{name}, in {path}" for name, path in found.items()]


def _admit(
    origin: object,
    config: RunConfig,
    stored: object,
    signature: object,
    command: Command,
    named: object = None,
    unused: Collection[str] = (),
) -> RunConfig:
    """
    :param stored: the settings as their file holds them, which is what a signature covers
    :param unused: the settings that this command has no use for, which are dropped
    """
    content, trust = signing.canonical(stored), bool(command.options.get("trust"))
    used = {key: value for key, value in config.hyperparams.items() if key not in unused}
    admitted = dataclasses.replace(config, hyperparams=used, trust=trust)
    if signing.is_trusted(content, signature):
        return admitted
    # The trust is in this code, and not in whatever later takes its name.
    code = (_file_of(name, config.import_paths) for name in unknown_names(config))
    content += b"".join(hashlib.sha256(path.read_bytes()).digest() for path in code if path)
    if trust:
        signing.remember(content)
    if trust or signing.is_trusted(content):
        return admitted

    own = _named_by(command, named)
    needed = dataclasses.replace(admitted, env="") if "env" in unused else admitted
    # An object from Python is judged by its own file.
    names = [name for name in unknown_names(needed) if _spelling(name) not in own and not _OBJECT.fullmatch(name)]
    pickles = [f"the pickle {part.untrusted}" for part in objects.named_in(needed).values() if part.untrusted]
    if names or pickles:
        raise NeedsTrust(origin, _with_files(names, config) + pickles)
    # A stranger's folder on the import path could stand in for any optional package, so the command's take its place.
    folders = [*(named.import_paths if isinstance(named, RunConfig) else ()), os.getcwd()]
    folders += [str(Path(command.conf).resolve().parent)] if command.conf else []
    return dataclasses.replace(admitted, import_paths=tuple(dict.fromkeys(folders)) if config.import_paths else ())


def _modules_of(config: RunConfig) -> Callable[[str], bool]:
    """The test of whether a module is among the code that an admitted config names, or that this code imports."""
    named = {name: path.resolve() for name in unknown_names(config) if (path := _file_of(name, config.import_paths))}
    folders = [*config.import_paths, *(str(path.parent) for name, path in named.items() if ".py" in name)]
    extend_import_path(folders)
    code = user_modules.with_imports(named.values())
    return lambda module: (path := _file_of(module, folders)) is not None and path.resolve() in code


def _uses_in_buffer(folder: Path) -> Iterator[Use]:
    """A replay buffer's infos are pickled in its chunks."""
    for chunk in folder.glob("*"):
        with contextlib.suppress(zstandard.ZstdError, MemoryError):
            yield from uses_in(zstandard.decompress(chunk.read_bytes()))


def _unsigned_points(run: RunDir) -> Iterator[tuple[Path, bytes]]:
    """Those of the run and of a population's members."""
    for path in sorted([*run.path.glob("resume/point-*.bin"), *run.path.glob("members/*/resume/point-*.bin")]):
        with contextlib.suppress(FileNotFoundError):
            header, content = signing.split_header(path.read_bytes())
            # A damaged point is never opened.
            is_whole = header.get("xxh3_128") == xxhash.xxh3_128_hexdigest(content)
            if is_whole and not signing.is_trusted(content, header.get("signature")):
                yield path, content


def _admit_points(run: RunDir, config: RunConfig) -> None:
    """A point that the user neither made nor trusts may hold only data, and the state of known objects."""
    needs, scanned = [], set()
    for path, content in _unsigned_points(run):
        if config.trust:
            signing.remember(content)
            continue
        uses = uses_in(content).union(() if path.parent in scanned else _uses_in_buffer(path.parent / "replay"))
        scanned.add(path.parent)
        is_own = _modules_of(config)
        if unknown := {f"{use.module}.{use.name}".strip(".") for use in uses if not is_known_use(use, is_own)}:
            needs.append(f"the pickle {path}, which uses {', '.join(sorted(unknown))}")
    if needs:
        raise NeedsTrust(run.path, needs)


def _replaced_by(command: Command) -> list[str]:
    return ["env"] if "env" in command.options else []


def _stored_settings(run: RunDir) -> object:
    if path := None if run.is_ours else peer.find_config(run.path):
        return [file.read_bytes() for file in (path, path.with_name("args.yml")) if file.exists()]
    return run.record()["config"]


def unknown_code(config: RunConfig, archive: Archive) -> list[str]:
    """The code and files outside the known libraries that a config and its zip name, in the text beside its pickles."""
    names = list(unknown_names(config))
    for to_train in (False, True):
        with contextlib.suppress(NeedsTrust):
            names += unknown_text(archive.describe_policy(config, to_train=to_train).hyperparams.get("policy_kwargs"))
    return list(dict.fromkeys(names))


def remember_run(run: RunDir) -> None:
    """Trust a run that comes without its code, whichever files are later put in its place."""
    signing.remember(signing.canonical(_stored_settings(run)))
    Archive(run.final_model).is_trusted(trust=True)


def admit_run(
    run: RunDir,
    command: Command,
    say: Say,
    *,
    resume: bool = False,
    named: RunConfig | None = None,
    to_play: bool = False,
) -> RunConfig:
    """A run's config, with its files found again, once it is known that the user lets its code run.

    :param resume: whether its resume points are about to be opened
    :param named: what the command itself resolved to, if it found this run by its settings
    :param to_play: whether to leave out the callbacks and the unreadable settings, which only training needs
    """
    objects.find_in(run.path, bool(command.options.get("trust")))
    config = relocate(run.config(), run.path, say)
    unused = [] if resume else [*_replaced_by(command), *(["callback", *config.places] if to_play else [])]
    config = _admit(run.path, config, _stored_settings(run), run.record().get("signature"), command, named, unused)
    if resume or config.trust:
        _admit_points(run, config)
    return config


def admit_zip(archive: Archive, config: RunConfig, before: RunConfig) -> RunConfig:
    """Return `config`, once it is known that the user lets the code run that a zip's settings have added to it."""
    own = _spellings(before)
    names = [name for name in unknown_text(config.hyperparams) if _spelling(name) not in own]
    if names and not archive.is_trusted(before.trust):
        raise NeedsTrust(archive.path, _with_files(names, before))
    return config


def sign_trial(config: Mapping[str, object], settings: Settings) -> str:
    """:param config: the study's, as it is stored"""
    return signing.sign(signing.canonical([config, settings]))


def admit_trial(
    folder: Path,
    config: Mapping[str, object],
    settings: Settings,
    signature: object,
    command: Command,
    named: object = None,
) -> RunConfig:
    """A study's stored config, once it is known that the user lets its code run, and that of one trial's settings."""
    base = RunConfig.from_dict(config)
    objects.find_in(folder, bool(command.options.get("trust")))
    # An unreadable trial fails when it is used, but what can be read of it must still be looked at.
    whole = base
    for key, value in settings.items():
        with contextlib.suppress(ConfigError):
            whole = whole.with_overrides([(key, value, "")])
    admitted = _admit(f"The study in {folder}", whole, [config, settings], signature, command, named)
    return dataclasses.replace(admitted, hyperparams=base.hyperparams)


def admit_dataset(dataset: Dataset, command: Command, say: Say) -> RunConfig:
    """The env that a dataset was recorded in, once it is known that the user lets its code run."""
    config = relocate(dataset.config, dataset.path, say)
    return _admit(dataset.path, config, dataset.stored, dataset.signature, command, unused=_replaced_by(command))
