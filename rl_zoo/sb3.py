"""The algorithms of SB3 and sb3-contrib on the compiled engine, for plain SB3 scripts. See docs/scripts.md.

from rl_zoo.sb3 import PPO
"""

from sb3_contrib import ARS, TRPO
from stable_baselines3 import HerReplayBuffer

from rl_zoo.algos.compiled.crossq import CompiledCrossQ
from rl_zoo.algos.compiled.dqn import CompiledDQN
from rl_zoo.algos.compiled.maskable_ppo import CompiledMaskablePPO
from rl_zoo.algos.compiled.on_policy import CompiledA2C, CompiledPPO
from rl_zoo.algos.compiled.qrdqn import CompiledQRDQN
from rl_zoo.algos.compiled.recurrent_ppo import CompiledRecurrentPPO
from rl_zoo.algos.compiled.sac import CompiledSAC
from rl_zoo.algos.compiled.td3 import CompiledDDPG, CompiledTD3
from rl_zoo.algos.compiled.tqc import CompiledTQC
from rl_zoo.algos.standalone import Standalone

__all__ = [
    "A2C", "ARS", "DDPG", "DQN", "PPO", "QRDQN", "SAC", "TD3", "TQC", "TRPO",
    "CrossQ", "HerReplayBuffer", "MaskablePPO", "RecurrentPPO",
]  # fmt: skip


class A2C(Standalone, CompiledA2C):
    """`stable_baselines3.A2C` on the compiled engine."""


class PPO(Standalone, CompiledPPO):
    """`stable_baselines3.PPO` on the compiled engine."""


class DQN(Standalone, CompiledDQN):
    """`stable_baselines3.DQN` on the compiled engine."""


class DDPG(Standalone, CompiledDDPG):
    """`stable_baselines3.DDPG` on the compiled engine."""


class TD3(Standalone, CompiledTD3):
    """`stable_baselines3.TD3` on the compiled engine."""


class SAC(Standalone, CompiledSAC):
    """`stable_baselines3.SAC` on the compiled engine."""


class MaskablePPO(Standalone, CompiledMaskablePPO):
    """`sb3_contrib.MaskablePPO` on the compiled engine."""


class RecurrentPPO(Standalone, CompiledRecurrentPPO):
    """`sb3_contrib.RecurrentPPO` on the compiled engine."""


class QRDQN(Standalone, CompiledQRDQN):
    """`sb3_contrib.QRDQN` on the compiled engine."""


class TQC(Standalone, CompiledTQC):
    """`sb3_contrib.TQC` on the compiled engine."""


class CrossQ(Standalone, CompiledCrossQ):
    """`sb3_contrib.CrossQ` on the compiled engine."""
