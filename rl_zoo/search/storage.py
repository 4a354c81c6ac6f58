"""Where studies are kept: an SQLite file in the study's folder, a journal file, or a database."""

import contextlib
import importlib.util
import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import optuna
from optuna.storages import BaseStorage
from optuna.storages.journal import JournalFileBackend
from sqlalchemy import URL, text
from sqlalchemy.exc import SQLAlchemyError

from rl_zoo.core.console import without_password
from rl_zoo.core.errors import ZooError, describe, install_hint
from rl_zoo.runs.run_dir import STUDY_RECORD, check_format

STUDY_FORMAT = 1
EMBEDDED = "study.db"
# The user attribute of a study that says what it searches.
DEFINITION = "rl_zoo"


def study_folder(log_folder: str, name: str) -> Path:
    return Path(log_folder).expanduser() / "studies" / re.sub(r"[^\w.+-]|^\.", "-", name)


def _file_of(address: str) -> Path | None:
    file = re.sub("^sqlite:///", "", address)
    return None if "://" in file else Path(file).expanduser()


def dashboard_command(address: str) -> str:
    """With the way to install it, if it is missing."""
    path, beside = _file_of(address), Path(sys.executable).with_name("optuna-dashboard")
    target = re.sub("^postgres://", "postgresql://", without_password(address))
    if path is not None:
        target = str(path) if path.suffix == ".log" else f"sqlite:///{path}"
    program = "optuna-dashboard" if shutil.which("optuna-dashboard") or not beside.exists() else str(beside)
    hint = "" if importlib.util.find_spec("optuna_dashboard") else f"\n  It is an extra. {install_hint('dashboard')}"
    return shlex.join([program, target]) + hint


@contextlib.contextmanager
def open_storage(address: str, *, create: bool) -> Iterator[BaseStorage]:
    """:param address: a database URL, a `.log` journal, or the path of an SQLite file"""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    address = re.sub("^postgres://", "postgresql://", address)
    shown, path = without_password(address), _file_of(address)
    if path is not None and not path.exists():
        if not create:
            raise ZooError(f"There is no study storage at {path}.")
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        if path is not None and path.suffix == ".log":
            yield optuna.storages.JournalStorage(JournalFileBackend(str(path)))
            return
        url: Any = address if path is None else URL.create("sqlite", database=str(path)).render_as_string()
        try:
            # A long trial can outlast an idle connection.
            storage = optuna.storages.RDBStorage(url, engine_kwargs={"pool_pre_ping": True})
        except ImportError as error:
            advice = install_hint("postgres") if address.startswith("postgresql:") else "Install its driver."
            raise ZooError(f"{shown} needs a database driver ({error.__cause__ or error}). {advice}") from None
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(storage.engine.dispose)
            yield storage
    except (SQLAlchemyError, optuna.exceptions.StorageInternalError) as error:
        cause = without_password(describe(getattr(error, "orig", None) or error))
        raise ZooError(f"Can't use the storage {shown} ({cause}). Check the address and the server.") from None


@contextlib.contextmanager
def lock_study(storage: BaseStorage, address: str, study_id: int) -> Iterator[None]:
    """Keep out every other command, on any machine, that asks for the same lock. A kill releases it."""
    path = _file_of(address)
    if isinstance(storage, optuna.storages.RDBStorage):
        if storage.engine.name != "sqlite":
            # Optuna locks the study's own row to add a trial, but never writes its direction again.
            query = text("SELECT 1 FROM study_directions WHERE study_id = :id FOR UPDATE")
            with storage.engine.begin() as connection:
                connection.execute(query, {"id": study_id})
                yield
            return
        path = Path(storage.engine.url.database or "memory")
    assert path is not None
    path = path.resolve()
    with filelock.FileLock(path.with_name(f".{path.name}.turn")):
        yield


def definition_of(study: optuna.Study) -> dict[str, Any] | None:
    """None for a study that another program made."""
    definition: dict[str, Any] | None = study.user_attrs.get(DEFINITION)
    if definition is not None:
        check_format(Path(study.study_name), definition["format"], STUDY_FORMAT)
    return definition


def definitions_of_studies(log_folder: str, address: str | None, env: str) -> dict[str, dict[str, Any]]:
    """By name, the definitions of our studies in a storage or, without one, of those on `env` in the log folder."""
    records = [] if address else study_folder(log_folder, "any").parent.glob(f"*/{STUDY_RECORD}")
    embedded = [str(path.with_name(EMBEDDED)) for path in records if json.loads(path.read_bytes())["env"] == env]
    found: dict[str, Any] = {}
    for place in [address] if address else embedded:
        with contextlib.suppress(ZooError), open_storage(place, create=False) as storage:
            found |= {study.study_name: study.user_attrs.get(DEFINITION) for study in storage.get_all_studies()}
    return {name: definition for name, definition in found.items() if definition}
