"""Learning off-policy from a dataset's steps, which start the replay buffer and stay a share of every batch."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.algos.table import constructor_parameters
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import Reader, number, text
from rl_zoo.core.console import note
from rl_zoo.core.spaces import check_same_spaces, map_parts
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.core.state.listed import ListedState
from rl_zoo.datasets.folder import warn_of_other_env
from rl_zoo.datasets.opening import NoDataset, open_dataset
from rl_zoo.datasets.transitions import DatasetRows, Transitions, joined
from rl_zoo.datasets.types import Dataset
from rl_zoo.envs.vector.view import EnvView, below_view

_NOT_COPIED = {"buffer_size", "observation_space", "action_space", "prioritized"}


def _steps_from(dataset: Dataset, view: EnvView, start: int) -> Iterator[tuple[DatasetRows, bool]]:
    """Each step from the `start`-th on as a batch of one, with whether its episode ends there."""
    for index, episode in enumerate(dataset.episodes):
        if start < episode.steps:
            steps = enumerate(Transitions(dataset, [index], view, pool_bytes=0).in_order(1, with_next=True), 1)
            yield from ((step, count == episode.steps) for count, step in steps if count > start)
        start = max(start - episode.steps, 0)


def fill(model: Any, dataset: Dataset, buffer: Any) -> int:
    """Add as many steps as the buffer holds, and return their number.

    The buffer has a column for each env. Each gets one unbroken stretch, as n-step returns and HER read down a column.
    """
    view = EnvView(model.env, normalized=False)
    rows = min(dataset.steps // buffer.n_envs, buffer.buffer_size)
    columns = [_steps_from(dataset, view, column * rows) for column in range(buffer.n_envs)]
    is_scaled = isinstance(model.action_space, spaces.Box)
    for count, row in enumerate(itertools.islice(zip(*columns, strict=False), rows), 1):
        steps, ends = zip(*row, strict=True)
        batch = DatasetRows._make(None if field[0] is None else joined(field) for field in zip(*steps, strict=True))
        actions = model.policy.scale_action(batch.actions) if is_scaled else batch.actions
        # The run's own first steps must not look like the sequel of the last recorded ones.
        dones = np.array(ends) | (count == rows)
        infos = [{"TimeLimit.truncated": bool(is_cut)} for is_cut in dones & ~batch.terminated]
        for info, mask in zip(infos, () if batch.next_masks is None else batch.next_masks, strict=False):
            info["action_mask"] = mask
        buffer.add(batch.observations, batch.next_observations, actions, batch.rewards, dones, infos)
    return int(rows * buffer.n_envs)


def _empty_like(buffer: Any, rows: int) -> Any:
    """A buffer of the same kind with room for so many rows, which is sampled uniformly."""
    kind, shape = type(buffer), (rows * buffer.n_envs, buffer.observation_space, buffer.action_space)
    named = constructor_parameters(kind).keys() | {"device"} | vars(buffer).keys() & {"env"}
    options = {name: value for name, value in vars(buffer).items() if name in named - _NOT_COPIED}
    options |= {"masks": buffer.next_masks is not None} if "masks" in named else {}
    return kind(*shape, **options)


class _FillFirst(BaseCallback, ListedState, rebuilt="addon"):
    """Fills a new run's buffer at the start of training, so that its first resume point holds the steps."""

    def __init__(self, addon: "Prefill") -> None:
        super().__init__()
        self.addon = addon

    def _on_training_start(self) -> None:
        if not self.addon.context.is_resumed:
            self.addon.drive()

    def _on_step(self) -> bool:
        return True


class Prefill(Addon, ListedState, state="data rows_at_start is_mixed", rebuilt="context is_due share recorded"):
    """Draws a share of each replayed batch from a dataset, whose steps do not count towards `learning_starts`.

    :param data: a dataset's folder, or a Minari id
    :param share: of each batch that is drawn from the dataset, as in RLPD (Ball et al. 2023)
    """

    readers: ClassVar[Mapping[str, Reader]] = {"data": text, "share": number(0, 1)}

    def __init__(self, data: str, share: float = 0.5) -> None:
        self.data, self.share = data, share
        # It is set with the first filling, so a run of a release that had no share goes on without one.
        self.is_mixed = False
        self.recorded: Any = None

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OffPolicyAlgorithm):
            raise Refusal(
                f"{config.algo} has no replay buffer to fill. Use dqn, sac or td3, "
                "or start from the data with `rl-zoo clone` and -i."
            )
        if config.uses_her and config.hyperparams.get("replay_buffer_kwargs", {}).get("copy_info_dict"):
            raise Refusal("a dataset holds no info dicts, which copy_info_dict asks for.")
        warn_of_other_env(open_dataset(self.data), config)

    def _open(self) -> Dataset:
        dataset, context = open_dataset(self.data), self.context
        check_same_spaces(dataset.spaces, below_view(context.model.env), str(dataset.path), context.config.env_name)
        return dataset

    def start(self) -> None:
        self.rows_at_start, self.is_due = self.context.model.replay_buffer.size(), True
        # `check` found it when the run began. A resumed run that has no share may do without.
        with contextlib.suppress(NoDataset):
            self._open()

    def callbacks(self) -> list[BaseCallback]:
        return [_FillFirst(self)]

    def drive(self) -> None:
        """Fill the buffer once, unless a resume has brought it back."""
        model, was_due, self.is_due = self.context.model, self.is_due, False
        if was_due and model.replay_buffer.size() == self.rows_at_start:
            dataset = self._open()
            added = fill(model, dataset, model.replay_buffer)
            self.is_mixed |= self.share > 0 and added > 0 and model.num_timesteps == 0
            if self.context.config.verbose or dataset.steps - added >= model.n_envs:
                rest = "" if dataset.steps - added < model.n_envs else " The rest do not fit: raise buffer_size."
                note(f"The replay buffer starts with {added:,} of the {dataset.steps:,} steps in {dataset.path}.{rest}")
        if self.is_mixed and self.recorded is None:
            dataset = self._open()
            with random_state_kept():
                self.recorded = _empty_like(model.replay_buffer, dataset.steps // model.n_envs + 2)
                fill(model, dataset, self.recorded)

    def on_batch(self, batch: Any) -> Any:
        if self.recorded is None or not (count := min(round(self.share * len(batch.actions)), len(batch.actions) - 1)):
            return batch
        drawn = self.recorded.sample(count, env=self.context.model.get_vec_normalize_env())._asdict()
        if getattr(batch, "weights", None) is not None:
            self.context.model.replay_buffer.forget_last_drawn(count)
            drawn["weights"] = torch.ones_like(batch.weights[:count])
        fields = {name: own for name, own in batch._asdict().items() if own is not None}
        return batch._replace(
            **{
                name: map_parts(lambda x, y: torch.cat([x[:-count], y]), own, drawn[name])
                for name, own in fields.items()
            }
        )
