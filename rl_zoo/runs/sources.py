"""A run's sources: digests of the user's code and data, by which an edit between two runs is noticed."""

import ast
import contextlib
import functools
import glob
import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from rl_zoo.config import objects, user_modules
from rl_zoo.config.run_config import RunConfig, is_game_file
from rl_zoo.config.settings import COMPONENT_KEYS, components
from rl_zoo.config.values import IMPORT
from rl_zoo.config.yaml_io import read_yaml
from rl_zoo.core.console import note
from rl_zoo.runs.run_dir import RunDir

# By the name of a file or a folder. A run that was resumed after an edit has each digest in turn, joined by THEN.
Sources = dict[str, str]
THEN = " then "

# Of one file or folder, no more than this is read: past it, sizes and evenly spaced blocks stand for the content.
MAX_BYTES = 2**27
MAX_FILES = 20_000
_BLOCK = 4096


def _digest(content: object) -> str:
    return hashlib.sha256(content if isinstance(content, bytes) else ascii(content).encode()).hexdigest()[:12]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def _syntax(node: Any) -> Any:
    """A tree with no docstrings. Empty fields are left out too, as each version of Python adds some."""
    if isinstance(node, ast.AST):
        fields = ((name, _syntax(value)) for name, value in ast.iter_fields(node))
        return type(node).__name__, [(name, value) for name, value in fields if value not in (None, [])]
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    return node


@functools.lru_cache(maxsize=1024)
def _code_digest(source: bytes) -> str:
    return _digest(_syntax(user_modules.parse(source)))


def _file_digest(path: Path, limit: int = MAX_BYTES) -> str:
    if path.suffix == ".py":
        return _code_digest(user_modules.source_of(path))
    if (size := path.stat().st_size) <= limit:
        content = path.read_bytes()
        is_text = b"\0" not in content
        return _digest(content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").rstrip() if is_text else content)
    blocks, count = [str(size).encode()], min(limit // _BLOCK, 1024)
    with path.open("rb") as file:
        for index in range(count):
            file.seek((size - _BLOCK) * index // max(count - 1, 1))
            blocks.append(file.read(_BLOCK))
    return _digest(b"".join(blocks))


def _files_in(path: Path) -> list[Path]:
    def walk() -> Iterator[Path]:
        for root, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
            yield from (Path(root, name) for name in sorted(names) if not name.startswith("."))

    return list(filter(os.path.isfile, itertools.islice(walk(), MAX_FILES) if path.is_dir() else [path]))


def _data_digest(path: Path) -> str:
    if not path.is_dir():
        return _file_digest(path)
    files = _files_in(path)
    fits = sum(file.stat().st_size for file in files) <= MAX_BYTES
    limit = MAX_BYTES if fits else MAX_BYTES // len(files)
    return _digest([(file.relative_to(path).as_posix(), _file_digest(file, limit)) for file in files])


def _stamp(path: Path) -> object:
    """What any write changes."""
    with contextlib.suppress(OSError):
        return [(file, (status := file.stat()).st_size, status.st_mtime_ns) for file in _files_in(path)]
    return None


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)


def _mentions(config: RunConfig) -> tuple[list[str], dict[str, Path]]:
    """The dotted paths that a config may name, and by name the places where it may name data."""
    import gymnasium

    settings, code, data = dict(config.hyperparams), [*config.gym_packages, *filter(None, [config.algo_class])], {}
    for key in ("addons", "teacher", *COMPONENT_KEYS):
        pairs = components(settings, key)
        code += [path for path, _ in pairs if not path.isidentifier()]
        settings[key] = [arguments for _, arguments in pairs]
    rules = components({"": list(config.baselines.values())}, "")
    code += [*(path for path, _ in rules), *objects.modules_used(config)]
    values = [settings, config.eval_env_kwargs, config.eval_sets, [part for _, part in rules], config.trained_agent]
    for env in filter(None, (config.env, config.eval_env)):
        if is_game_file(env):
            data[Path(env).name] = Path(env)
            # A dot or a slash alone is a key to press.
            for text in (text for text in _strings(read_yaml(Path(env)).data) if text.strip("./\\")):
                data[text] = Path(env).parent / os.path.expanduser(text.replace("\\", "/"))
                code += [str(data[text])] if ".py:" in text else [text] if re.search("[.:]", text) else []
        elif spec := gymnasium.registry.get(env):
            maker = getattr(spec.entry_point, "func", spec.entry_point)
            code += [maker if isinstance(maker, str) else getattr(maker, "__module__", "")]
            code += [wrapper.entry_point for wrapper in spec.additional_wrappers]
            values.append(spec.kwargs)
        else:
            code.append(env)
    for text in filter(None, _strings(values)):
        data[text] = Path(os.path.expanduser(text))
        code += [text] if re.search("[.:]", text) and not os.path.exists(text) else []
    return code, data


def _code_files(reference: str) -> list[Path]:
    reference = reference.removeprefix(IMPORT)
    if match := re.fullmatch(r"(.+\.py)(:.+)?", reference):
        return [Path(match[1]).resolve()] if os.path.isfile(match[1]) else []
    return user_modules.module_files(reference.partition(":")[0])


def _model_parts(model: Path) -> set[Path]:
    """The files that a MuJoCo model names, such as its includes and meshes. Any other file has none."""
    files, folders, names = [model], [model.parent], []
    for file in (file for file in files if file.suffix == ".xml" and os.path.isfile(file)):
        if "<mujoco" in (text := file.read_text("utf-8", "replace")):
            pairs = re.findall(r"""\b(file|meshdir|assetdir)\s*=\s*["'](.+?)["']""", text)
            folders += [file.parent, *(model.parent / value for key, value in pairs if key != "file")]
            names += [value for key, value in pairs if key == "file"]
            files += {(folder / name).resolve() for folder in folders for name in names} - set(files)
    return set(filter(os.path.isfile, files[1:]))


def _code_digests(files: Iterable[Path]) -> Sources:
    """By each file's path from the top of its package, which stays the same when the project is moved."""
    digests = defaultdict(list)
    for path in files:
        digests[path.relative_to(user_modules.package_root(path)).as_posix()].append(_file_digest(path))
    return {name: found[0] if len(found) == 1 else _digest(sorted(found)) for name, found in digests.items()}


def _is_data(path: Path, config: RunConfig) -> bool:
    """A folder that holds the whole project, or its runs, changes for every reason."""
    if not os.path.isdir(path):
        return os.path.isfile(path)
    return not any(inner.resolve().is_relative_to(path.resolve()) for inner in (Path(), Path(config.log_folder)))


class SourceWatch(contextlib.AbstractContextManager["SourceWatch"]):
    """The sources of a run, read before its envs are made. Data that changes while the run lasts is its output.

    :param extra: data that the run reads, and that its config does not name
    """

    def __init__(self, config: RunConfig, extra: Iterable[Path] = ()) -> None:
        user_modules.extend_import_path(config.import_paths)
        self.config = config
        self.sources: Sources = {}
        self._run: RunDir | None = None
        self._seen: set[str] = set()
        self._watched: dict[str, tuple[Path, object]] = {}
        self._code: set[Path] = set()
        # The caller's own modules, and those of earlier runs in this process.
        self._loaded_before = user_modules.imported_files()
        self._read({path.resolve().name: path for path in extra})

    def _read(self, extra: dict[str, Path]) -> None:
        code, named = _mentions(self.config)
        self.add_code(file for reference in code for file in _code_files(reference))
        for name, path in {**named, **extra}.items():
            # What can't be read here, the env can't read either.
            with contextlib.suppress(OSError):
                if name not in self._seen and _is_data(path, self.config):
                    self.sources[name] = _data_digest(path)
                    self._watched[name] = path.resolve(), _stamp(path.resolve())
                    self.add_code(_model_parts(path.resolve()))
            self._seen.add(name)
        self._watched.pop(self.config.trained_agent, None)

    def add_code(self, files: Iterable[Path] = ()) -> None:
        """Count these files, those loaded since the run began, and what any of them imports or includes."""
        files = {part for file in files for part in (file, *_model_parts(file))}
        loaded = user_modules.imported_files() - self._loaded_before
        reached = {path for path in user_modules.with_imports({*files, *loaded} - self._code) if path.is_file()}
        # A file that is already counted may have been edited since, and this run goes on with what it had loaded.
        names = _code_digests(reached - self._code).keys()
        self._code |= reached
        if names:
            self.sources.update({name: digest for name, digest in _code_digests(self._code).items() if name in names})
        if names and self._run is not None:
            self._run.update(sources=continued(recorded(self._run), {name: self.sources[name] for name in names}))

    def find_again(self, names: Iterable[str]) -> None:
        """Count the modules and models that an earlier run loaded, which nothing tells of until an env is made."""
        folders = {*(user_modules.package_root(path) for path in self._code), *map(Path, self.config.import_paths)}
        for name in {name for name in names if name.endswith((".py", ".xml"))} - self.sources.keys():
            pattern = glob.escape(name)
            near = {path.resolve() for folder in folders for path in folder.glob(pattern)}
            found = near or {path.resolve() for folder in folders for path in folder.glob(f"*/{pattern}")}
            self.add_code(found if len(found) == 1 else ())

    def __exit__(self, *_: object) -> None:
        # Many envs write as they close. A full disk must not hide the run's own error.
        with contextlib.suppress(OSError):
            self.drop_outputs()

    def record(self, run: RunDir, *, is_continued: bool) -> list[str]:
        """Write the sources into the run's record. Returns what has changed since the part that it goes on from."""
        # In a fresh process, an env is registered only by now.
        self._read({})
        self.find_again(recorded(run) if is_continued else ())
        self.drop_outputs()
        self._run, before = run, recorded(run) if is_continued else {}
        # The parent's model is read only at the start.
        now = {name: digest for name, digest in self.sources.items() if not before or name != self.config.trained_agent}
        edited = edited_since(before, now)
        run.update(sources=continued(before, now))
        return [describe(edited)] if edited else []

    def drop_outputs(self) -> None:
        """Leave out the data that the run has written, and count the code that it has loaded by now."""
        self.add_code()
        if not self._watched:
            return
        # Writes may wait in a buffer until the process ends. Only Linux tells a file's mode.
        opened = psutil.Process().open_files()
        writing = [Path(file.path) for file in opened if getattr(file, "mode", "r").startswith(("w", "a"))]
        for name, (path, stamp) in list(self._watched.items()):
            if _stamp(path) != stamp or any(file.is_relative_to(path) for file in writing):
                del self._watched[name], self.sources[name]
                if self._run is not None:
                    self._run.update(sources={key: value for key, value in recorded(self._run).items() if key != name})
                if self.config.verbose:
                    note(f"{name} was written to during the run, so it counts as output: runs are not compared by it.")


def current(config: RunConfig, earlier: Iterable[RunDir] = ()) -> Sources:
    """The sources that a run of this config would have now.

    :param earlier: runs of this config, which tell what it loads by name
    """
    watch = SourceWatch(config)
    watch.find_again(name for run in earlier for name in recorded(run))
    return watch.sources


def recorded(run: RunDir) -> Sources:
    """Empty for a run of an earlier release, or of RL Baselines3 Zoo."""
    return dict(run.record().get("sources", {}))


def differing(*all_sources: Sources) -> list[str]:
    """The names that have more than one digest. Where a digest is missing, nothing can be said to differ."""
    names = set[str]().union(*all_sources)
    return sorted(name for name in names if len({sources[name] for sources in all_sources if name in sources}) > 1)


def latest(history: Sources) -> Sources:
    """The sources of a run's last part."""
    return {name: digest.rpartition(THEN)[2] for name, digest in history.items()}


def continued(before: Sources, now: Sources) -> Sources:
    """The sources of a run that began with `before` and goes on with `now`."""
    history = {name: before[name] + THEN + now[name] for name in edited_since(before, now)}
    return dict(sorted({**now, **before, **history}.items()))


def edited_since(before: Sources, now: Sources) -> list[str]:
    """What differs from the last part of a run."""
    return differing(latest(before), now)


def describe(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if names[5:] else ""
    return f"{', '.join(names[:5])}{more} {'have' if names[1:] else 'has'} changed"
