"""Batches of a dataset's steps, with a bounded part of the dataset in memory."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space, spaces

from rl_zoo.core.errors import ZooError
from rl_zoo.core.spaces import map_parts, parts_of
from rl_zoo.datasets.types import Dataset, Piece

# Steps are shuffled within a pool of this many bytes of observations. A split that fits in one stays in memory.
POOL_BYTES = 128 * 2**20

_REWARDS = spaces.Box(-np.inf, np.inf, (), np.float32)


class View(Protocol):
    """Turns recorded observations into what a policy sees."""

    observation_space: Space[Any]
    action_space: Space[Any]
    # How many consecutive frames make one observation.
    depth: int

    def __call__(self, frames: Any, is_real: np.ndarray) -> Any: ...

    def actions(self, recorded: np.ndarray) -> np.ndarray: ...


class DatasetRows(NamedTuple):
    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    # None unless they were asked for.
    next_observations: Any
    terminated: np.ndarray
    # None in a dataset with no action masks.
    masks: Any = None
    next_masks: Any = None


def _fitted(array: Any, space: Space[Any], rows: int, what: str) -> np.ndarray:
    shape = (rows, *(space.shape or ()))
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf" or array.shape != shape:
        raise ValueError(f"its {what} are not numbers of shape {shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"its {what} hold NaN or infinity")
    limit = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", None)
    if limit is not None and ((array < 0) | (array >= limit)).any():
        raise ValueError(f"its {what} are outside {space}")
    return array.astype(space.dtype, copy=False)


def _masks_of(actions: Space[Any]) -> Space[Any]:
    """sb3-contrib's layout: an entry for each choice of each part of the action."""
    choices = 2 * spaces.flatdim(actions) if isinstance(actions, spaces.MultiBinary) else spaces.flatdim(actions)
    return spaces.Box(0, 1, (choices,), np.bool_)


def _checked(piece: Piece, view: View) -> Piece:
    steps, space = len(piece), view.observation_space
    if parts_of(piece.observations).keys() != parts_of(space).keys():
        raise ValueError("its observations have other parts than the env's")
    return Piece(
        map_parts(lambda part, array: _fitted(array, part, steps + 1, "observations"), space, piece.observations),
        view.actions(_fitted(piece.actions, view.action_space, steps, "actions")),
        _fitted(piece.rewards, _REWARDS, steps, "rewards"),
        piece.terminated,
        None if piece.masks is None else _fitted(piece.masks, _masks_of(view.action_space), steps + 1, "masks"),
    )


def joined(observations: Iterable[Any]) -> Any:
    return map_parts(lambda *parts: np.concatenate(parts), *observations)


def _rows(observations: Any, rows: Any) -> Any:
    return map_parts(lambda part: part[rows], observations)


def _n_leading_frames(piece: Piece) -> int:
    """How many frames from before its first step a piece carries."""
    return len(next(iter(parts_of(piece.observations).values()))) - len(piece) - 1


class _Pool:
    """Some pieces, end to end. Each frame is held once, however many stacks it is part of."""

    def __init__(self, pieces: list[Piece], view: View) -> None:
        self.view = view
        self.frames = joined(piece.observations for piece in pieces)
        self.actions = np.concatenate([piece.actions for piece in pieces])
        self.rewards = np.concatenate([piece.rewards for piece in pieces])
        # Each step's own mask, and the next one.
        masks = [np.stack([piece.masks[:-1], piece.masks[1:]]) for piece in pieces if piece.masks is not None]
        self.masks = np.concatenate(masks, 1) if masks else None
        lengths, leads = np.array(list(map(len, pieces))), np.array(list(map(_n_leading_frames, pieces)))
        starts = np.cumsum(leads + lengths + 1) - (leads + lengths + 1)
        # For each step: its own frame, and the earliest frame that its stack may reach.
        self.own = np.concatenate([start + np.arange(n) for start, n in zip(starts + leads, lengths, strict=True)])
        self.earliest = np.repeat(starts, lengths)
        self.terminated = np.zeros(len(self.own), bool)
        self.terminated[np.cumsum(lengths) - 1] = [piece.terminated for piece in pieces]

    def _observe(self, steps: np.ndarray, ahead: int) -> Any:
        window = self.own[steps, None] + ahead + np.arange(1 - self.view.depth, 1)
        return self.view(_rows(self.frames, np.maximum(window, 0)), window >= self.earliest[steps, None])

    def batch(self, steps: np.ndarray, with_next: bool) -> DatasetRows:
        following = self._observe(steps, 1) if with_next else None
        masks = () if self.masks is None else self.masks[:, steps]
        return DatasetRows(
            self._observe(steps, 0), self.actions[steps], self.rewards[steps], following, self.terminated[steps], *masks
        )


class Transitions:
    """The steps of some episodes, as `view` shows them."""

    def __init__(self, dataset: Dataset, episodes: Sequence[int], view: View, pool_bytes: int | None = None) -> None:
        self.dataset, self.episodes, self.view = dataset, list(episodes), view
        self.pool_bytes = POOL_BYTES if pool_bytes is None else pool_bytes
        self._whole: _Pool | None = None

    def __len__(self) -> int:
        return sum(self.dataset.episodes[episode].steps for episode in self.episodes)

    def pieces(self, episode: int) -> Iterator[Piece]:
        """The episode's pieces, checked against the view's spaces and in their types."""
        for piece in self.dataset.read(episode):
            try:
                yield _checked(piece, self.view)
            except ValueError as error:
                raise ZooError(f"Episode {episode} of {self.dataset.path} can't be used: {error}.") from None

    def _with_leads(self, episode: int) -> Iterator[Piece]:
        lead = None
        for piece in self.pieces(episode):
            frames = piece.observations if lead is None else joined([lead, piece.observations])
            yield dataclasses.replace(piece, observations=frames)
            lead = _rows(frames, slice(-self.view.depth, -1))

    def _pools(self, episodes: Sequence[int]) -> Iterator[_Pool]:
        if self._whole is not None:
            yield self._whole
            return
        held: list[Piece] = []
        size, is_first = 0, True
        for piece in itertools.chain.from_iterable(map(self._with_leads, episodes)):
            if held and size >= self.pool_bytes:
                pool, held, size, is_first = _Pool(held, self.view), [], 0, False
                yield pool
                del pool
            held.append(piece)
            size += sum(part.nbytes for part in parts_of(piece.observations).values())
        if held:
            pool = _Pool(held, self.view)
            self._whole = pool if is_first else None
            yield pool

    def in_order(self, batch_size: int, *, with_next: bool = False) -> Iterator[DatasetRows]:
        """Each step once. Episodes come in their given order, unless `shuffled` has been used."""
        for pool in self._pools(self.episodes):
            for start in range(0, len(pool.own), batch_size):
                yield pool.batch(np.arange(start, min(start + batch_size, len(pool.own))), with_next)

    def shuffled(
        self, batch_size: int, random: np.random.Generator, *, with_next: bool = False
    ) -> Iterator[DatasetRows]:
        """Endless passes over every step. Each pass deals the episodes into pools anew."""
        while True:
            for pool in self._pools(random.permutation(self.episodes).tolist()):
                # Even sizes, so that no update rests on a handful of left-over steps.
                for steps in np.array_split(random.permutation(len(pool.own)), -(-len(pool.own) // batch_size)):
                    yield pool.batch(steps, with_next)
