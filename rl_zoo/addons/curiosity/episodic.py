"""Episodic curiosity through reachability, of Savinov and others (2018)."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import nn
from torch.nn import functional

from rl_zoo.addons.base import Refusal
from rl_zoo.addons.curiosity.base import Curiosity, Losses
from rl_zoo.addons.curiosity.encoders import Parts, rows
from rl_zoo.addons.curiosity.reachability import (
    NOVEL_BELOW,
    Memories,
    ReachabilityNetwork,
    draw_pairs,
    reachability_logits,
)
from rl_zoo.addons.curiosity.rollouts import Transitions
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import Reader, boolean, integer, number, optional, text
from rl_zoo.core.errors import BadValue
from rl_zoo.runs.run_dir import RunDir


def _percentile(value: Any) -> float:
    percent = float(number(0, 100)(str(value).strip().removesuffix("%") if isinstance(value, str) else value))
    if 0 < percent < 1:
        raise BadValue(f"it runs from 0 to 100. Did you mean {100 * percent:g}?")
    return percent


@dataclass(eq=False)
class EpisodicCuriosity(Curiosity):
    """Pays for observations that are many steps from those which the episode has already visited."""

    name = "episodic_curiosity"
    readers: ClassVar[Mapping[str, Reader]] = {
        **Curiosity.readers,
        **dict.fromkeys(("near", "far", "train_freq"), integer(1)),
        "memory_size": integer(1, 100_000),
        "offset": number(),
        "percentile": _percentile,
        "load": optional(text),
        "train": boolean,
    }

    scale: float = 0.03
    normalize: bool = False
    n_epochs: int = 2
    offset: float = 0.5
    percentile: float = 90
    memory_size: int = 200
    near: int = 5
    far: int = 25
    load: str | None = None
    train: bool = True
    train_freq: int = 4096

    def __post_init__(self) -> None:
        if self.far <= self.near:
            raise Refusal(f"far ({self.far}) must be more steps than near ({self.near}).")
        # The rollouts since the network last trained: their episode starts, and each part of their observations.
        self.history: list[list[np.ndarray]] = []

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OnPolicyAlgorithm):
            raise Refusal(
                f"its bonus follows each episode in order, and {config.algo} does not learn from rollouts. "
                "Use ppo or a2c" + (", or the add-on icm or rnd." if issubclass(algorithm, OffPolicyAlgorithm) else ".")
            )

    def make_network(self, model: BaseAlgorithm) -> nn.Module:
        return ReachabilityNetwork(model.observation_space, self.hidden, self.features)

    def earlier_network(self) -> Path | None:
        parents = super().earlier_network()
        if parents or self.load is None or self.context.is_resumed:
            return parents
        path = Path(self.load).expanduser()
        models = RunDir.open(path).models() if path.is_dir() else [path]
        if models and models[0].suffix == ".zip":
            path = RunDir.companion(models[0], self.file_name)
        if not path.is_file():
            raise Refusal(f"load: there is no file {path}. Name a run that had this add-on, or a *.{self.file_name}.")
        return path

    def start(self) -> None:
        super().start()
        if not (self.train or self.network.is_trained or self.context.is_resumed):
            raise Refusal("`train: false` needs a trained network. Give `load` a run in which it has trained.")
        self.memories = Memories(self.context.model.n_envs, self.memory_size, self.features)

    def observe(self, transitions: Transitions, episode_starts: np.ndarray | None) -> np.ndarray:
        assert episode_starts is not None
        # An untrained network's opinion is noise.
        is_ready = self.network.is_trained
        bonus = self._rollout_bonuses(transitions, episode_starts) if is_ready else np.zeros(episode_starts.size)
        if self.train:
            self.history.append([episode_starts, *(part.cpu().numpy().copy() for part in transitions.observations)])
            steps = sum(len(rollout[0]) for rollout in self.history)
            if steps * episode_starts.shape[1] >= self.train_freq and steps > 2 * self.far:
                self._train_on_history()
        return bonus

    def _rollout_bonuses(self, transitions: Transitions, episode_starts: np.ndarray) -> np.ndarray:
        """Go through a rollout step by step, comparing each next observation with the memory."""

        def embed(observations: Parts) -> np.ndarray:
            embeddings = self.in_batches(episode_starts.size, lambda index: self.network(rows(observations, index)))
            return embeddings.reshape(*episode_starts.shape, -1)

        before, after = embed(transitions.observations), embed(transitions.next_observations)
        memories, reach = self.memories, self.network.reach.item()
        similarity = np.empty(episode_starts.shape)
        for step, starts in enumerate(episode_starts):
            memories.sizes[starts] = 0
            memories.add(before[step], memories.sizes == 0, self.generator)
            similarity[step] = memories.similarity(after[step], reach, self.percentile)
            memories.add(after[step], similarity[step] < NOVEL_BELOW, self.generator)
        self.log(f"{self.name}/memory_size", memories.sizes.mean())
        return self.offset - similarity.ravel()

    def _train_on_history(self) -> None:
        starts, *parts = (np.concatenate(column) for column in zip(*self.history, strict=True))
        self.history = []
        observations = [torch.as_tensor(part, device=self.context.model.device) for part in parts]
        self.network.inputs.update(observations)
        for _ in range(self.n_epochs):
            near, far = draw_pairs(starts, self.near, self.far, self.generator)
            self.fit(starts.size, partial(self._losses, observations, near, far))

    def _losses(self, observations: Parts, near: np.ndarray, far: np.ndarray, index: np.ndarray) -> Losses:
        embeddings = self.network(rows(observations, np.concatenate([index, near[index], far[index]])))
        anchors, partners = embeddings[: len(index)], embeddings[len(index) :].reshape(2, len(index), -1)
        to_near, to_far = reachability_logits(anchors, partners, self.network.reach)
        # Positive where the pair is judged rightly.
        margins = torch.cat([to_near, -to_far])
        loss = -functional.logsigmoid(margins).mean()
        return loss, {"loss": loss, "accuracy": (margins > 0).float().mean()}

    def state_dict(self) -> dict[str, Any]:
        memories = {"entries": self.memories.entries, "sizes": self.memories.sizes}
        return {**super().state_dict(), "history": self.history, "memories": memories}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.history = state["history"]
        self.memories.entries, self.memories.sizes = state["memories"]["entries"], state["memories"]["sizes"]
