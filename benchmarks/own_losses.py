"""A user's own losses, for `speed.py`."""

from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples
from torch import Tensor, nn

from rl_zoo.sb3 import PPO, SAC


class Predicting(PPO):
    """A further head learns the return from the actor's last layer."""

    def _setup_model(self) -> None:
        super()._setup_model()
        self.head = nn.Linear(self.policy.mlp_extractor.latent_dim_pi, 1)

    def loss(self, batch: RolloutBufferSamples) -> Tensor:
        latent = self.policy.mlp_extractor.forward_actor(self.policy.extract_features(batch.observations))
        error = (self.head(latent).flatten() - batch.returns).square().mean()
        self.logger.record("train/head_error", error.item())
        return super().loss(batch) + 0.01 * error


class Smooth(SAC):
    weight = 0.1

    def actor_loss(self, batch: ReplayBufferSamples) -> Tensor:
        now, then = (self.actor(obs, deterministic=True) for obs in (batch.observations, batch.next_observations))
        return super().actor_loss(batch) + self.weight * (then - now).square().mean()
