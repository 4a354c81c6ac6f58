"""rl_zoo's own dataset format: a header, an index that only grows, and one .npz file for each piece.

A piece is whole on the disk before its line is added to the index, so a kill at any moment leaves a valid dataset.
"""

import contextlib
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import boolean, integer, number, optional
from rl_zoo.core import files, signing
from rl_zoo.core.console import note
from rl_zoo.core.errors import ConfigError, ZooError, describe
from rl_zoo.core.spaces import parts_of
from rl_zoo.datasets.types import ENV_KEYS, VIEW_KEYS, Dataset, Episode, Piece
from rl_zoo.runs.run_dir import check_format, exclusive, now

FORMAT_VERSION = 1
HEADER = "dataset.json"
INDEX = "index.jsonl"

_CONFIG_KEYS = ("env", "gym_packages", "import_paths")
_OBSERVATIONS = "observations"


def _piece_path(folder: Path, line: int) -> Path:
    return folder / "pieces" / f"{line:06d}.npz"


def _whole_lines(index: Path) -> bytes:
    """A killed writer may have left half a line."""
    content = index.read_bytes() if index.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def _stored_config(header: dict[str, Any]) -> dict[str, Any]:
    return {**{key: header[key] for key in _CONFIG_KEYS}, "hyperparams": header["settings"]}


class FolderDataset(Dataset):
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            header = json.loads((path / HEADER).read_bytes())
            check_format(path, header["format"], FORMAT_VERSION)
            self.stored, self.signature = _stored_config(header), header.get("signature")
            self.config = RunConfig.from_dict(_stored_config(header))
            self.spaces = {kind: str(header["spaces"][kind]) for kind in ("observations", "actions")}
            self.has_masks = boolean(header["action_masks"])
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, ConfigError) as error:
            raise ZooError(f"{path / HEADER} is damaged ({describe(error)}). Restore it from a copy.") from None
        self._read_index()

    def _read_index(self) -> None:
        lines = _whole_lines(self.path / INDEX).splitlines()
        self.n_pieces = len(lines)
        # For each episode, the line, the length and the ending of each of its pieces.
        pieces: dict[int, list[tuple[int, int, bool]]] = {}
        scores = {}
        for line, text in enumerate(lines):
            try:
                entry = json.loads(text)
                episode = integer(0)(entry["episode"])
                pieces.setdefault(episode, []).append((line, integer(1)(entry["steps"]), boolean(entry["terminated"])))
                scores[episode] = optional(number())(entry["score"])
            except (ValueError, KeyError, TypeError, RecursionError, ConfigError):
                raise ZooError(
                    f"{self.path / INDEX}, line {line + 1} is damaged. Restore it, or cut the file above that line."
                ) from None
        self.next_episode = max(pieces, default=-1) + 1
        self._pieces = list(pieces.values())
        self.episodes = [Episode(sum(steps for _, steps, _ in pieces[key]), scores[key]) for key in pieces]

    def read(self, episode: int) -> Iterator[Piece]:
        for line, steps, terminated in self._pieces[episode]:
            path = _piece_path(self.path, line)
            try:
                with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
                    arrays = dict(saved)
                actions, rewards = arrays.pop("actions"), arrays.pop("rewards")
                masks = arrays.pop("action_masks") if self.has_masks else None
                if len(rewards) != steps:
                    raise ValueError(f"it has {len(rewards)} steps, and the index says {steps}")
            except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise ZooError(f"{path} is missing or damaged ({describe(error)}). Restore it from a copy.") from None
            parts = {name.removeprefix(f"{_OBSERVATIONS}."): array for name, array in arrays.items()}
            yield Piece(arrays.get(_OBSERVATIONS, parts), actions, rewards, terminated, masks)


class DatasetWriter:
    """Adds pieces to a dataset. Get one from `writing`."""

    def __init__(self, dataset: FolderDataset, player: str) -> None:
        self.path, self.has_masks, self.player = dataset.path, dataset.has_masks, player
        self.n_pieces, self.n_episodes = dataset.n_pieces, dataset.next_episode

    def new_episode(self) -> int:
        self.n_episodes += 1
        return self.n_episodes - 1

    def add(self, episode: int, piece: Piece, score: float | None = None) -> None:
        parts = parts_of(piece.observations)
        arrays = {_OBSERVATIONS if key is None else f"{_OBSERVATIONS}.{key}": part for key, part in parts.items()}
        arrays |= {"actions": piece.actions, "rewards": piece.rewards}
        arrays |= {} if piece.masks is None else {"action_masks": piece.masks}
        # numpy's own level of compression is slow enough to make a game stutter.
        with (
            files.replacing(_piece_path(self.path, self.n_pieces)) as scratch,
            zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        ):
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
        entry = {"episode": episode, "steps": len(piece), "terminated": piece.terminated, "score": score}
        try:
            with (self.path / INDEX).open("ab") as index:
                index.write(json.dumps({**entry, "player": self.player}).encode() + b"\n")
                index.flush()
                os.fsync(index.fileno())
        except OSError as error:
            raise ZooError(f"Can't write to {self.path / INDEX}: {error.strerror}.") from None
        self.n_pieces += 1


def _header(config: RunConfig, spaces: dict[str, str], masks: bool) -> dict[str, Any]:
    saved = config.to_dict()
    header = {
        "format": FORMAT_VERSION,
        "created": now(),
        **{key: saved[key] for key in _CONFIG_KEYS},
        "settings": {key: value for key, value in saved["hyperparams"].items() if key in ENV_KEYS + VIEW_KEYS},
        "spaces": spaces,
        "action_masks": masks,
    }
    return {**header, "signature": signing.sign(signing.canonical(_stored_config(header)))}


def _env_differences(recorded: RunConfig, config: RunConfig) -> list[str]:
    """The names of the settings by which an env differs from the one that was recorded."""
    keys = [key for key in ENV_KEYS if (recorded.hyperparams.get(key) or None) != (config.hyperparams.get(key) or None)]
    return ["env", *keys] if recorded.env != config.env else keys


def warn_of_other_env(dataset: Dataset, config: RunConfig) -> None:
    if dataset.config.env and (differing := _env_differences(dataset.config, config)):
        note(f"Warning: this run differs in {', '.join(differing)} from the env that {dataset.path} was recorded in.")


def _holds_other_files(path: Path) -> bool:
    return not path.is_dir() or any(not entry.name.startswith(".") for entry in path.iterdir())


@contextlib.contextmanager
def writing(
    path: Path, config: RunConfig, spaces: dict[str, str], player: str, *, masks: bool = False
) -> Iterator[DatasetWriter]:
    """Start a dataset, or add to one of the same env."""
    if path.exists() and not (path / HEADER).exists() and _holds_other_files(path):
        raise ConfigError(f"{path} exists and is not a dataset of rl_zoo. Give a new folder.")
    try:
        path.mkdir(parents=True, exist_ok=True)
        (path / ".lock").touch()
    except OSError as error:
        raise ZooError(f"Can't write to {path}: {error.strerror}. Choose another place.") from None
    with exclusive(path, f"Another process is recording into {path}. Wait for it to end, or give another folder."):
        if not (path / HEADER).exists():
            files.write_json(path / HEADER, _header(config, spaces, masks))
        dataset = FolderDataset(path)
        others = {"spaces": dataset.spaces != spaces, "action_masks": dataset.has_masks != masks}
        if differing := [*_env_differences(dataset.config, config), *filter(others.get, others)]:
            raise ConfigError(
                f"{path} holds {dataset.config.env_name}, and differs from this recording in {', '.join(differing)}. "
                "Give a new folder."
            )
        files.remove_partial_files(path)
        files.write_bytes(path / INDEX, _whole_lines(path / INDEX))
        yield DatasetWriter(dataset, player)
