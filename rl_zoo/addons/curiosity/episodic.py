"""Episodic curiosity through reachability, of Savinov and others (2018)."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from scipy.special import expit
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor, nn
from torch.nn import functional

from rl_zoo.addons.base import Refusal, setting
from rl_zoo.addons.curiosity.base import Curiosity, Losses
from rl_zoo.addons.curiosity.encoders import Encoder, Inputs, Parts, rows
from rl_zoo.addons.curiosity.rollouts import Transitions
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import boolean, integer, number, optional, text
from rl_zoo.core.errors import BadValue
from rl_zoo.runs.run_dir import RunDir

# An observation enters the memory if its similarity to the memory is below this.
NOVEL_BELOW = 0.5


def reachability_logits(first: Any, second: Any, reach: Any) -> Any:
    """The log odds that two embeddings are a few steps apart. For arrays and tensors alike."""
    return reach - ((first - second) ** 2).sum(-1)


class ReachabilityNetwork(nn.Module):
    """A siamese encoder. Its comparator is a distance, which is symmetric and cheap to apply to a whole memory."""

    def __init__(self, observations: Space[Any], hidden: int, features: int) -> None:
        super().__init__()
        self.inputs = Inputs(observations)
        self.encoder = Encoder(self.inputs, hidden, features)
        self.reach = nn.Parameter(torch.tensor(2.0))

    @property
    def is_trained(self) -> bool:
        return bool(self.inputs.parts[0].count)

    def forward(self, observations: Parts) -> Tensor:
        return self.encoder(self.inputs(observations))


def draw_pairs(
    episode_starts: np.ndarray, near: int, far: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A near and a far partner for each observation of a (steps, envs) history, as indices into its rows.

    A near one is up to `near` steps away in the same episode. A far one is at least `far` steps away in it or, if the
    episode is too short for that, in another episode. The history must be over `2 * far` steps long.
    """
    n_steps, n_envs = episode_starts.shape
    # Laid out env by env, each episode is one range of positions.
    is_start = episode_starts.T.copy()
    is_start[:, 0] = True
    position, edges = np.arange(is_start.size), np.append(np.flatnonzero(is_start), is_start.size)
    episode = is_start.cumsum() - 1
    start, end = edges[episode], edges[episode + 1]

    def outside(low: Any, high: Any, gap_low: np.ndarray, gap_high: np.ndarray) -> np.ndarray:
        """Uniform in [low, high) but for [gap_low, gap_high), or the position itself where that leaves nothing."""
        gap = gap_high - gap_low
        drawn = low + generator.integers(np.maximum(high - low - gap, 1))
        return np.where(high - low > gap, drawn + gap * (drawn >= gap_low), position)

    close = outside(np.maximum(start, position - near), np.minimum(end, position + near + 1), position, position + 1)
    distant = outside(start, end, np.maximum(start, position - far + 1), np.minimum(end, position + far))
    distant = np.where(distant == position, outside(0, is_start.size, start, end), distant)

    def as_rows(partners: np.ndarray) -> np.ndarray:
        return (partners % n_steps * n_envs + partners // n_steps).reshape(n_envs, n_steps).T.ravel()

    return as_rows(close), as_rows(distant)


class Memories:
    """For each env, embeddings of the places that its present episode has visited."""

    def __init__(self, n_envs: int, capacity: int, features: int) -> None:
        self.entries = np.zeros((n_envs, capacity, features), np.float32)
        self.sizes = np.zeros(n_envs, np.int64)

    def similarity(self, embeddings: np.ndarray, reach: float, percentile: float) -> np.ndarray:
        """For each env, a percentile of how reachable its embedding is from the entries. No memory may be empty."""
        entries = self.entries[:, : self.sizes.max()]
        scores = expit(reachability_logits(entries, embeddings[:, None], reach))
        scores[np.arange(entries.shape[1]) >= self.sizes[:, None]] = np.inf
        scores.sort()
        # As np.percentile, which can't take rows of different lengths.
        envs, rank = np.arange(len(scores)), (self.sizes - 1) * percentile / 100
        below, above = scores[envs, np.floor(rank).astype(int)], scores[envs, np.ceil(rank).astype(int)]
        return below + (above - below) * (rank % 1)

    def add(self, embeddings: np.ndarray, chosen: np.ndarray, generator: np.random.Generator) -> None:
        """Store the embeddings of the chosen envs. In a full memory each replaces a random entry."""
        capacity = self.entries.shape[1]
        for env in chosen.nonzero()[0]:
            size = self.sizes[env]
            self.entries[env, size if size < capacity else generator.integers(capacity)] = embeddings[env]
            self.sizes[env] = min(size + 1, capacity)


def _percentile(value: Any) -> float:
    percent = float(number(0, 100)(str(value).strip().removesuffix("%") if isinstance(value, str) else value))
    if 0 < percent < 1:
        raise BadValue(f"it runs from 0 to 100. Did you mean {100 * percent:g}?")
    return percent


@dataclass(eq=False)
class EpisodicCuriosity(Curiosity):
    """Pays for observations that are many steps from those which the episode has already visited.

    A network gives the probability that two observations are a few steps apart, and pays nothing until it has trained.

    :param offset: the bonus is this less the similarity. An observation with a similarity below 0.5 enters the memory.
    :param percentile: of those probabilities over the episode's memory, the one that counts as the similarity
    :param memory_size: beyond this, a new entry replaces a random one
    :param near: the most steps between a pair that the network learns to call near
    :param far: the fewest steps between a pair that it learns to call far
    :param load: an earlier run, one of its zips, or a `.pt` file, whose network to start from
    :param train: false freezes a loaded network
    :param train_freq: the steps between its updates, which need over `2 * far` from each env
    """

    name = "episodic_curiosity"

    scale: float = 0.03
    normalize: bool = False
    n_epochs: int = 2
    offset: float = setting(0.5, number())
    percentile: float = setting(90, _percentile)
    memory_size: int = setting(200, integer(1, 100_000))
    near: int = setting(5, integer(1))
    far: int = setting(25, integer(1))
    load: str | None = setting(None, optional(text))
    train: bool = setting(True, boolean)
    train_freq: int = setting(4096, integer(1))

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
