"""The table of env families."""

from functools import cache

import gymnasium as gym

from rl_zoo.envs.families.atari import Atari
from rl_zoo.envs.families.base import EnvFamily
from rl_zoo.envs.families.compiled import Compiled
from rl_zoo.envs.families.game import Game
from rl_zoo.envs.families.pool import AtariPool, EnvPool
from rl_zoo.envs.families.simulators import Box2D, Bullet, MiniGrid, MuJoCo, Panda, ViZDoom

GYMNASIUM = EnvFamily()
FAMILIES = (
    MuJoCo("compiled mujoco", r"^rl_zoo\.envs\.compiled\.physics", includes_subclasses=True, is_simulator=True),
    Compiled("compiled", r"^rl_zoo\.envs\.compiled\.", includes_subclasses=True),
    EnvFamily(
        "classic",
        r"^gymnasium\.envs\.(classic_control|toy_text)",
        is_plain_python=True,
        has_own_generator=True,
        twins="rl_zoo.envs.compiled.classic",
    ),
    Box2D(
        "box2d", r"^gymnasium\.envs\.box2d", simulator="Box2D", extra="box2d", has_own_generator=True, is_simulator=True
    ),
    MuJoCo(
        "mujoco",
        r"^gymnasium\.envs\.mujoco",
        simulator="mujoco",
        extra="mujoco",
        has_own_generator=True,
        is_simulator=True,
        twins="rl_zoo.envs.compiled.robots",
    ),
    MuJoCo("other mujoco", r"^[\w.]+\.mujoco"),
    EnvFamily(
        "atari vector",
        r"^ale_py\.vector_env",
        includes_subclasses=True,
        plays_deterministically=False,
        adapter="rl_zoo.envs.batches.atari.AtariBatch",
    ),
    Atari(
        "atari",
        "^ale_py",
        provider="ale_py",
        ids="^ale[/-]|noframeskip",
        has_section=True,
        plays_deterministically=False,
        has_own_generator=True,
        is_simulator=True,
        counts_frames=True,
    ),
    Bullet(
        "bullet",
        "^pybullet_envs",
        provider="pybullet_envs_gymnasium",
        ids="bullet",
        extra="bullet",
        has_section=True,
        has_pushable_robot=True,
        has_own_generator=True,
        is_simulator=True,
    ),
    MiniGrid(
        "minigrid",
        r"^minigrid\b",
        provider="minigrid",
        ids="^(minigrid|babyai)",
        extra="minigrid",
        has_section=True,
        plays_deterministically=False,
        is_plain_python=True,
    ),
    Panda("panda", r"^panda_gym\b", provider="panda_gym", ids="^panda", extra="panda", has_section=True),
    ViZDoom("vizdoom", r"^vizdoom\b", provider="vizdoom.gymnasium_wrapper", ids="^vizdoom", extra="vizdoom"),
    EnvFamily(
        "pettingzoo",
        r"^rl_zoo\.envs\.families\.two_player",
        includes_subclasses=True,
        provider="rl_zoo.envs.families.two_player",
        ids=r"^pettingzoo|_v\d+$",
        is_two_player=True,
    ),
    Game("game", r"^rl_zoo\.games\.", has_section=True, plays_deterministically=False, is_shared=True),
    AtariPool("atari", has_section=True, plays_deterministically=False),
    EnvPool(
        "envpool",
        r"^envpool\.python\.gymnasium_envpool|^rl_zoo\.envs\.families\.pool",
        includes_subclasses=True,
        adapter="rl_zoo.envs.batches.pool.PoolBatch",
    ),
    EnvFamily(
        "gymnasium vector",
        r"^gymnasium\.vector\.",
        includes_subclasses=True,
        adapter="rl_zoo.envs.batches.gymnasium_vector.GymnasiumBatch",
    ),
    EnvFamily(
        "sb3 vector",
        r"^stable_baselines3\.common\.vec_env\.",
        includes_subclasses=True,
        adapter="rl_zoo.envs.batches.sb3_vector.Sb3Batch",
    ),
    EnvFamily(
        "pettingzoo parallel",
        r"^pettingzoo\.utils\.env$",
        includes_subclasses=True,
        adapter="rl_zoo.envs.batches.parallel.ParallelBatch",
    ),
)


@cache
def family_of_module(module: str) -> EnvFamily:
    return next((family for family in FAMILIES if family.matches(module)), GYMNASIUM)


def family_of_class(kind: type) -> EnvFamily:
    own, *inherited = (family_of_module(base.__module__) for base in kind.__mro__)
    return next((family for family in (own, *inherited) if family.includes_subclasses), own)


def batch_family(kind: type) -> EnvFamily | None:
    """The family of a class that steps many sub-envs or agents in one call. None for any other."""
    is_single = issubclass(kind, gym.Env) and not issubclass(kind, gym.vector.VectorEnv)
    return family if (family := family_of_class(kind)).adapter and not is_single else None


def is_simulator(kind: type) -> bool:
    """Whether it is the env class of a known simulator, or is built on one."""
    return any(family_of_module(base.__module__).is_simulator for base in kind.__mro__)
