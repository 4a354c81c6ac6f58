"""Starting an off-policy run with a dataset's steps in its replay buffer."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rl_zoo.addons.base import Addon, Refusal
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import Reader, text
from rl_zoo.core.console import note
from rl_zoo.core.spaces import check_same_spaces
from rl_zoo.core.state.listed import ListedState
from rl_zoo.datasets.folder import warn_of_other_env
from rl_zoo.datasets.opening import NoDataset, open_dataset
from rl_zoo.datasets.transitions import DatasetRows, Transitions, joined
from rl_zoo.datasets.types import Dataset
from rl_zoo.envs.vector.view import EnvView, below_view


def _steps_from(dataset: Dataset, view: EnvView, start: int) -> Iterator[tuple[DatasetRows, bool]]:
    """Each step from the `start`-th on as a batch of one, with whether its episode ends there."""
    for index, episode in enumerate(dataset.episodes):
        if start < episode.steps:
            steps = enumerate(Transitions(dataset, [index], view, pool_bytes=0).in_order(1, with_next=True), 1)
            yield from ((step, number == episode.steps) for number, step in steps if number > start)
        start = max(start - episode.steps, 0)


def fill(model: Any, dataset: Dataset) -> int:
    """Add as many steps as the buffer holds, and return their number.

    The buffer has a column for each env. Each gets one unbroken stretch, as n-step returns and HER read down a column.
    """
    buffer, view = model.replay_buffer, EnvView(model.env, normalized=False)
    rows = min(dataset.steps // buffer.n_envs, buffer.buffer_size)
    columns = [_steps_from(dataset, view, column * rows) for column in range(buffer.n_envs)]
    is_scaled = isinstance(model.action_space, spaces.Box)
    for number, row in enumerate(itertools.islice(zip(*columns, strict=False), rows), 1):
        steps, ends = zip(*row, strict=True)
        batch = DatasetRows._make(None if field[0] is None else joined(field) for field in zip(*steps, strict=True))
        actions = model.policy.scale_action(batch.actions) if is_scaled else batch.actions
        # The run's own first steps must not look like the sequel of the last recorded ones.
        dones = np.array(ends) | (number == rows)
        infos = [{"TimeLimit.truncated": bool(is_cut)} for is_cut in dones & ~batch.terminated]
        for info, mask in zip(infos, () if batch.next_masks is None else batch.next_masks, strict=False):
            info["action_mask"] = mask
        buffer.add(batch.observations, batch.next_observations, actions, batch.rewards, dones, infos)
    return int(rows * buffer.n_envs)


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


class Prefill(Addon, ListedState, state="data rows_at_start", rebuilt="context is_due"):
    """:param data: a dataset's folder, or a Minari id"""

    readers: ClassVar[Mapping[str, Reader]] = {"data": text}

    def __init__(self, data: str) -> None:
        self.data = data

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
        # `check` found it when the run began. A resumed run has the steps in its buffer, and may do without.
        with contextlib.suppress(NoDataset):
            self._open()

    def callbacks(self) -> list[BaseCallback]:
        return [_FillFirst(self)]

    def drive(self) -> None:
        """Fill the buffer once, unless a resume has brought it back."""
        model, was_due, self.is_due = self.context.model, self.is_due, False
        if was_due and model.replay_buffer.size() == self.rows_at_start:
            dataset = self._open()
            added = fill(model, dataset)
            if self.context.config.verbose or dataset.steps - added >= model.n_envs:
                rest = "" if dataset.steps - added < model.n_envs else " The rest do not fit: raise buffer_size."
                note(f"The replay buffer starts with {added:,} of the {dataset.steps:,} steps in {dataset.path}.{rest}")
