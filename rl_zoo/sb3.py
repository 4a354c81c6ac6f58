"""The algorithms of SB3 and sb3-contrib on the compiled engine, for plain SB3 scripts. See docs/guides/scripts.md.

from rl_zoo.sb3 import PPO
"""

from sb3_contrib import ARS, TRPO
from stable_baselines3 import HerReplayBuffer

from rl_zoo.algos.a2c import A2C
from rl_zoo.algos.crossq import CrossQ
from rl_zoo.algos.dqn import DQN
from rl_zoo.algos.maskable_ppo import MaskablePPO
from rl_zoo.algos.ppo import PPO
from rl_zoo.algos.qrdqn import QRDQN
from rl_zoo.algos.recurrent_ppo import RecurrentPPO
from rl_zoo.algos.sac import SAC
from rl_zoo.algos.td3 import DDPG, TD3
from rl_zoo.algos.tqc import TQC
from rl_zoo.algos.xqc import XQC

__all__ = [
    "A2C", "ARS", "DDPG", "DQN", "PPO", "QRDQN", "SAC", "TD3", "TQC", "TRPO", "XQC",
    "CrossQ", "HerReplayBuffer", "MaskablePPO", "RecurrentPPO",
]  # fmt: skip
