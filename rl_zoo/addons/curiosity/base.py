"""What the curiosity add-ons share: paying and logging a bonus, and training, saving and loading its network."""

import io
import math
import pickle
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import Tensor, nn

from rl_zoo.addons.base import Addon, Refusal, setting
from rl_zoo.addons.curiosity.encoders import ordered_parts
from rl_zoo.addons.curiosity.rollouts import RolloutReader, Transitions
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.values import boolean, integer, number
from rl_zoo.core.errors import NotFinite
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.runs.run_dir import RunDir, check_format

NETWORK_FORMAT = 2

# The loss to descend, and its terms by the names under which they are logged.
Losses = tuple[Tensor, dict[str, Tensor]]


@dataclass(eq=False)
class Curiosity(Addon, ABC):
    """Adds `scale * bonus` to the rewards that the algorithm learns from. The env and its logs never see it.

    The networks see what the policy sees, standardised by their own statistics, and run on torch.

    :param scale: the bonus's weight. At 0, the policy trains exactly as with no add-on.
    :param normalize: whether to divide the bonus by the root mean square of all bonuses so far
    :param bonus_only: whether to learn from bonuses alone
    :param learning_rate: that of the add-on's Adam
    :param batch_size: the size of its minibatches
    :param n_epochs: its passes over new data
    :param hidden: the width of its hidden layers
    :param features: the width of its encoder's output
    """

    name: ClassVar[str]

    scale: float = setting(0.01, number(0))
    normalize: bool = setting(True, boolean)
    bonus_only: bool = setting(False, boolean)
    learning_rate: float = setting(1e-3, number(0))
    batch_size: int = setting(256, integer(1))
    n_epochs: int = setting(1, integer(1))
    hidden: int = setting(128, integer(1, 2**13))
    features: int = setting(32, integer(1, 2**13))

    # Of all the bonuses so far, before scaling.
    count, sum_of_squares = 0, 0.0

    @abstractmethod
    def make_network(self, model: BaseAlgorithm) -> nn.Module:
        """Everything that is learned."""

    @abstractmethod
    def observe(self, transitions: Transitions, episode_starts: np.ndarray | None) -> np.ndarray:
        """Return each transition's bonus, and then learn from them.

        :param episode_starts: (steps, envs) for a rollout; None for a batch from a replay buffer
        """

    def check(self, config: RunConfig, algorithm: type[BaseAlgorithm]) -> None:
        if not issubclass(algorithm, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise Refusal(f"{config.algo} scores whole episodes, and has no use for a bonus at each step. Use ppo.")
        if issubclass(algorithm, OffPolicyAlgorithm) and config.hyperparams.get("n_steps", 1) > 1:
            raise Refusal("it needs single steps, and an n-step replay buffer joins several. Set n_steps: 1.")

    def start(self) -> None:
        model = self.context.model
        # Generators of its own, so that with a scale of 0 the run is the plain one.
        self.generator = np.random.default_rng([self.context.config.seed, zlib.crc32(self.name.encode())])
        with random_state_kept():
            torch.default_generator.manual_seed(int(self.generator.integers(2**63)))
            self.network: Any = self.make_network(model).to(model.device)
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.Adam(trained, self.learning_rate, fused=True)
        # The first of several looks after the env's reward, before any bonus has been added to it.
        curious = [addon for addon in self.context.addons if isinstance(addon, Curiosity)]
        self.is_first, self.drops_reward = curious[0] is self, any(addon.bonus_only for addon in curious)
        if path := self.earlier_network():
            self._load_network(path)

    def callbacks(self) -> list[BaseCallback]:
        is_on_policy = isinstance(self.context.model, OnPolicyAlgorithm)
        return [RolloutReader(self._on_rollout, self._on_extrinsic)] if is_on_policy else []

    def _on_rollout(self, transitions: Transitions, episode_starts: np.ndarray) -> np.ndarray:
        with self.context.model.control.stopwatch.timing("learning"):
            return self._reward(transitions, episode_starts)

    def on_batch(self, batch: Any) -> Any:
        # The bonus is worked out now, as one stored with the step would soon be stale.
        rewards = batch.rewards.cpu().numpy().copy()
        self._on_extrinsic(rewards)
        before, after = ordered_parts(batch.observations), ordered_parts(batch.next_observations)
        transitions = Transitions(before, batch.actions, after)
        rewards += self._reward(transitions, None).reshape(rewards.shape)
        return batch._replace(rewards=torch.as_tensor(rewards, device=batch.rewards.device))

    def _on_extrinsic(self, rewards: np.ndarray) -> None:
        if self.is_first:
            self.log("reward/extrinsic", rewards.sum() / rewards.size)
            if self.drops_reward:
                rewards[:] = 0

    def _reward(self, transitions: Transitions, episode_starts: np.ndarray | None) -> np.ndarray:
        bonus = self.observe(transitions, episode_starts)
        self.count += bonus.size
        self.sum_of_squares += float(np.square(bonus, dtype=np.float64).sum())
        if not math.isfinite(self.sum_of_squares):
            raise NotFinite(f"The bonus of {self.name} became NaN or infinite. Lower addons.{self.name}.learning_rate.")
        if self.normalize and self.sum_of_squares:
            bonus = bonus / math.sqrt(self.sum_of_squares / self.count)
        self.log(f"reward/intrinsic_{self.name}", self.scale * bonus.mean())
        return self.scale * bonus

    def log(self, key: str, value: Any) -> None:
        self.context.model.logger.record_mean(key, float(value))

    def in_batches(self, size: int, compute: Callable[[slice], Tensor]) -> np.ndarray:
        """`compute` over `size` rows, a few at a time, which bounds the memory that images take."""
        with torch.no_grad():
            results = [compute(slice(start, start + self.batch_size)) for start in range(0, size, self.batch_size)]
        return torch.cat(results).cpu().numpy()

    def fit(self, size: int, losses: Callable[[np.ndarray], Losses]) -> None:
        """One pass over `size` rows, in shuffled minibatches."""
        for index in np.array_split(self.generator.permutation(size), -(-size // self.batch_size)):
            loss, terms = losses(index)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            for key, value in terms.items():
                self.log(f"{self.name}/{key}", value.detach())

    @property
    def file_name(self) -> str:
        return f"{self.name}.pt"

    def earlier_network(self) -> Path | None:
        """The file to start from: that of the model which is being fine-tuned."""
        return self.context.saved_file(self.file_name)

    def _learned(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "bonuses": (self.count, self.sum_of_squares)}

    def _set_learned(self, saved: dict[str, Any]) -> None:
        self.network.load_state_dict(saved["network"])
        self.count, self.sum_of_squares = saved["bonuses"]

    def files(self) -> dict[str, bytes]:
        content = io.BytesIO()
        normalized = self.context.config.normalizes_observations
        torch.save({"format": NETWORK_FORMAT, "addon": self.name, "normalized": normalized, **self._learned()}, content)
        return {self.file_name: content.getvalue()}

    def _load_network(self, path: Path) -> None:
        try:
            saved = torch.load(path, map_location="cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError):
            saved = None
        if not isinstance(saved, dict) or saved.get("addon") != self.name:
            raise Refusal(f"{path} is not a whole network of {self.name}. Its files are named *.{self.file_name}.")
        check_format(path, saved["format"], NETWORK_FORMAT)
        try:
            self._set_learned(saved)
        except RuntimeError:
            raise Refusal(
                f"the network in {path} does not fit. Keep the observations, `hidden` and `features` of its run."
            ) from None
        # Format 1 left it to the run's config.
        if saved["format"] == 1 and (run := RunDir(path.parent)).is_ours:
            saved["normalized"] = run.config().normalizes_observations
        was_normalized = saved.get("normalized")
        if was_normalized == (not self.context.config.normalizes_observations) and not self.context.is_resumed:
            raise Refusal(
                f"the network in {path} learnt from {'normalised' if was_normalized else 'raw'} observations, "
                "and this run's are not. Keep the `normalize` of its run."
            )

    def state_dict(self) -> dict[str, Any]:
        tensors = io.BytesIO()
        torch.save((self._learned(), self.optimizer.state_dict()), tensors)
        return {"tensors": tensors.getvalue(), "generator": self.generator.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        learned, optimizer = torch.load(io.BytesIO(state["tensors"]), map_location="cpu", weights_only=True)
        self._set_learned(learned)
        self.optimizer.load_state_dict(optimizer)
        self.generator.bit_generator.state = state["generator"]


class PredictionCuriosity(Curiosity):
    """The bonus is a network's error in predicting something about a transition.

    The network has `inputs`, and maps transitions to each one's error and the losses.
    """

    def observe(self, transitions: Transitions, episode_starts: np.ndarray | None) -> np.ndarray:
        size = len(transitions.actions)
        self.network.inputs.update(transitions.next_observations)
        errors = self.in_batches(size, lambda index: self.network(transitions.rows(index))[0])
        for _ in range(self.n_epochs):
            self.fit(size, lambda index: self.network(transitions.rows(index))[1])
        return errors
