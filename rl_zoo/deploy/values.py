"""What an agent's critic expects, step by step."""

from typing import Any

import torch

from rl_zoo.experiment.evaluation import PlayedStep


class ValueEstimator:
    """Call it on every step of a game, in order: a recurrent critic has a memory of its own."""

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self.memory: Any = None

    def _recurrent(self, observations: Any, step: PlayedStep) -> Any:
        from sb3_contrib.common.recurrent.type_aliases import RNNStates

        policy = self.policy
        if self.memory is None:
            layers, _, width = policy.lstm_hidden_state_shape
            zeros = torch.zeros(layers, len(step.starts), width, device=policy.device)
            self.memory = RNNStates((zeros, zeros), (zeros, zeros))
        starts = torch.as_tensor(step.starts, dtype=torch.float32, device=policy.device)
        _, values, _, self.memory = policy(observations, self.memory, starts, deterministic=True)
        return values

    @torch.no_grad()
    def __call__(self, step: PlayedStep) -> float | None:
        """The estimate for the first env, or None if the algorithm has no critic."""
        policy = self.policy
        observations, _ = policy.obs_to_tensor(step.observations)
        if hasattr(policy, "lstm_actor"):
            values = self._recurrent(observations, step)
        elif hasattr(policy, "predict_values"):
            values = policy.predict_values(observations)
        elif hasattr(policy, "critic"):
            actions = torch.as_tensor(policy.scale_action(step.actions), dtype=torch.float32, device=policy.device)
            estimates = policy.critic(observations, actions)
            values = torch.cat(estimates, dim=1) if isinstance(estimates, tuple) else estimates
        elif hasattr(policy, "q_net"):
            values = policy.q_net(observations).amax(dim=1)
        elif hasattr(policy, "quantile_net"):
            values = policy.quantile_net(observations).mean(dim=1).amax(dim=1)
        else:
            return None
        return float(values[0].mean())
