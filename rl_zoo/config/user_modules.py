"""The user's own modules: which files they are, and importing them again after an edit."""

import ast
import contextlib
import functools
import importlib.util
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from rl_zoo.config.peer_modules import alias_peer_modules
from rl_zoo.core.libraries import is_users_file

# What each of the user's files held when it was imported.
_imported: dict[Path, bytes] = {}
# Each module that has been looked at, and its file if it is the user's.
_files: dict[str, tuple[ModuleType, Path | None]] = {}
# All the modules as they last were, and the files of the user's among them.
_last_look: list[tuple[dict[str, ModuleType], dict[str, Path]]] = []
# The folders of this run and of earlier runs, and those of them that were not on `sys.path` before.
_current: set[str] = set()
_earlier: set[str] = set()
_added: set[str] = set()
# The unloaded module of each class and function, by its id. The caller may still hold one, and pass it as a setting.
unloaded: dict[int, ModuleType] = {}
# The calls that load a module with no import statement.
_LOADERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "resolve_name"}


def _is_users(name: str, location: str) -> bool:
    """The main script is left out, as it can't be imported again."""
    return is_users_file(name, location) and name not in ("__main__", "__mp_main__")


class SourceLoader(SourceFileLoader):
    """Ignores cached bytecode, which Python takes for current after an edit of the same size in the same second."""

    def get_code(self, fullname: str) -> CodeType:
        source = _imported[Path(self.path).resolve()] = self.get_data(self.path)
        return self.source_to_code(source, self.path)


class _Finder:
    """Python's own finder, with `SourceLoader` for the user's files."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader and _is_users(name, spec.origin):
            spec.loader = SourceLoader(name, spec.origin)
        return spec


def source_of(path: Path) -> bytes:
    """The code that this process runs for a file, which may be older than the file."""
    return _imported[path] if path in _imported else path.read_bytes()


@functools.lru_cache(maxsize=1024)
def parse(source: bytes) -> ast.Module:
    """The syntax tree. A file that has none is taken as one constant: its import will report the error."""
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError):
        warnings.simplefilter("ignore")
        tree = ast.parse(source)
        tests = [ast.unparse(node.test) if isinstance(node, ast.If) and not node.orelse else "" for node in tree.body]
        tree.body = [node for node, test in zip(tree.body, tests, strict=True) if test != "__name__ == '__main__'"]
        return tree
    return ast.Module([ast.Expr(ast.Constant(source))], [])


def _files_below(folder: Path, parts: Sequence[str]) -> Iterator[Path]:
    for part in parts:
        folder /= part
        yield from (path.resolve() for path in (folder / "__init__.py", folder.with_suffix(".py")) if path.is_file())


def module_files(name: str) -> list[Path]:
    """The user's files that importing a dotted name would run. Nothing is imported."""
    top, *rest = name.split(".")
    spec = None
    with contextlib.suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top) if all(map(str.isidentifier, (top, *rest))) else None
    if spec is None:
        return []
    found = [Path(spec.origin).resolve()] if spec.origin and spec.has_location and _is_users(top, spec.origin) else []
    folders = [Path(folder) for folder in spec.submodule_search_locations or () if _is_users(top, folder)]
    return [path for path in (*found, *(p for folder in folders for p in _files_below(folder, rest))) if path.is_file()]


@functools.lru_cache(maxsize=1024)
def _import_statements(source: bytes) -> list[ast.Import | ast.ImportFrom]:
    return [node for node in ast.walk(parse(source)) if isinstance(node, ast.Import | ast.ImportFrom)]


def imported_files() -> set[Path]:
    """The files of the user's modules that are loaded in this process."""
    return set(_user_modules().values())


@functools.lru_cache(maxsize=1024)
def _texts_if_loads_by_name(source: bytes) -> list[str] | None:
    """The strings in a file that loads modules with a call. None for any other file."""
    nodes = list(ast.walk(parse(source)))
    if not any(getattr(node, "attr", getattr(node, "id", None)) in _LOADERS for node in nodes):
        return None
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def package_root(path: Path) -> Path:
    return next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)


def _loaded_by_name(path: Path) -> Iterator[Path]:
    """What a file's calls may load: the modules that its strings name, and those of its project that are loaded."""
    if (texts := _texts_if_loads_by_name(source_of(path))) is None:
        return
    root = package_root(path)
    yield from (file for file in imported_files() if file.is_relative_to(root))
    for text in texts:
        if text.endswith(".py"):
            for file in (file.resolve() for file in (path.parent / text, Path(text)) if os.path.isfile(file)):
                # It never shows among the modules, so only this tells `refresh` of an edit.
                _imported.setdefault(file, file.read_bytes())
                yield file
        else:
            yield from module_files(text)


def _direct_imports(path: Path) -> Iterator[Path]:
    yield from _loaded_by_name(path)
    for node in _import_statements(source_of(path)):
        if isinstance(node, ast.Import):
            yield from (found for alias in node.names for found in module_files(alias.name))
        else:
            for name in (f"{node.module or ''}.{alias.name}".strip(".*") for alias in node.names):
                if node.level == 0:
                    yield from module_files(name)
                elif name and node.level <= len(path.parents):
                    yield from _files_below(path.parents[node.level - 1], name.split("."))


def with_imports(paths: Iterable[Path], direct: Callable[[Path], Iterable[Path]] = _direct_imports) -> set[Path]:
    """These files, and all the user's files that their import statements reach."""
    found, todo = set(), list(paths)
    while todo:
        if (path := todo.pop()) not in found:
            found.add(path)
            with contextlib.suppress(OSError):
                todo.extend(direct(path) if path.suffix == ".py" else ())
    return found


def _users_among(modules: dict[str, ModuleType]) -> dict[str, Path]:
    loaded = {name: part for name, part in modules.items() if type(part) is ModuleType}
    for name, module in loaded.items():
        if _files.get(name, [None])[0] is not module:
            # Not `getattr`, which would wake a library's lazy modules.
            file = vars(module).get("__file__")
            is_users = isinstance(file, str) and file.endswith(".py") and _is_users(name, file)
            _files[name] = module, Path(str(file)).resolve() if is_users else None
    return {name: path for name in loaded if (path := _files[name][1])}


def _user_modules() -> dict[str, Path]:
    """The file of each of the user's modules that is loaded."""
    if not _last_look or _last_look[0][0] != sys.modules:
        _last_look[:] = [(loaded := sys.modules.copy(), _users_among(loaded))]
    return _last_look[0][1]


def _unload(stale: set[Path]) -> None:
    """Drop these files' modules, and those that import them or lie inside them."""
    if not stale:
        return
    import gymnasium

    files, direct = _user_modules(), functools.cache(lambda path: list(_direct_imports(path)))
    names = [name for name, path in files.items() if stale & with_imports([path, *module_files(name)], direct)]
    for name in names:
        module = sys.modules.pop(name)
        _imported.pop(files[name], None)
        parent, _, child = name.rpartition(".")
        if parent in sys.modules:
            vars(sys.modules[parent]).pop(child, None)
        own = {id(part): key for key, part in vars(module).items() if getattr(part, "__module__", None) == name}
        unloaded.update(dict.fromkeys(own, module))
        for spec in gymnasium.registry.values():
            if id(spec.entry_point) in own:
                spec.entry_point = f"{name}:{own[id(spec.entry_point)]}"
    for path in stale:
        _imported.pop(path, None)


def extend_import_path(folders: Iterable[str]) -> None:
    """Let users' modules in `folders` be found: after everything that is installed, but before an earlier run's."""
    alias_peer_modules()
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder)
    for folder in folders:
        if folder not in _current:
            _current.add(folder)
            _unload(_hidden_by(folder))
        if folder in _added & _earlier and folder in sys.path:
            sys.path.remove(folder)
        _earlier.discard(folder)
        if folder not in sys.path:
            behind = [index for index, entry in enumerate(sys.path) if entry in _added & _earlier]
            sys.path.insert(min(behind, default=len(sys.path)), folder)
            _added.add(folder)


def _hidden_by(folder: str) -> set[Path]:
    """The files of earlier runs' modules that have a namesake in `folder`."""
    others = _earlier - {folder}
    loaded = _user_modules() if others else {}
    namesakes = [path for name, path in loaded.items() if any(_files_below(Path(folder), [name]))]
    roots = {Path(other).resolve() for other in others if namesakes}
    return {path for path in namesakes if path.parents[path.name == "__init__.py"] in roots}


def _may_be_edited(path: Path) -> bool:
    """For a file that the caller imported itself: whether it is newer than this process, and than its bytecode."""
    import psutil

    bytecode = Path(importlib.util.cache_from_source(str(path)))
    return path.stat().st_mtime > max(psutil.Process().create_time(), bytecode.exists() and bytecode.stat().st_mtime)


def refresh() -> None:
    """Before a run: unload what has been edited, so that the next import reads the files as they are now."""
    _earlier.update(_current)
    _current.clear()
    importlib.invalidate_caches()
    stale = set()
    for path in {*_user_modules().values(), *_imported}:
        with contextlib.suppress(OSError):
            source, is_suspect = path.read_bytes(), path not in _imported and _may_be_edited(path)
            if is_suspect or _imported.setdefault(path, source) != source:
                stale.add(path)
    _unload(stale)
