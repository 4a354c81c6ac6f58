"""Choosing a run's replay buffer, and checking that it fits in memory."""

from typing import Any

from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.settings import components
from rl_zoo.core.console import flags, size_text
from rl_zoo.core.machine import free_memory
from rl_zoo.envs.batches.idle import may_idle
from rl_zoo.replay.buffers import transition_bytes
from rl_zoo.replay.extended import ExtendedReplayBuffer
from rl_zoo.replay.frames import FrameReplayBuffer

# Settings that only our own buffers can honour.
BUFFER_KEYS = ("prioritized_replay", "action_masks", "clip_reward")


def stacked_frames(config: RunConfig, env: VecEnv) -> int:
    """How many frames an observation holds, if it is a stack of images that our buffer can share out. Otherwise 1."""
    settings, space = config.hyperparams, env.observation_space
    sizes = [
        arguments.get("stack_size")
        for path, arguments in components(settings, "env_wrapper")
        if path.endswith(".FrameStackObservation")
    ]
    count: Any = settings.get("frame_stack") or (sizes[-1] if sizes else 1)
    is_stack = isinstance(count, int) and is_image_space(space) and (space.shape or (1,))[0] % count == 0
    return count if is_stack and not settings.get("replay_buffer_class") else 1


def needs_own_buffer(config: RunConfig, env: VecEnv, n_stack: int) -> bool:
    settings = config.hyperparams
    # SB3 has no n-step buffer for Dict observations.
    is_beyond_sb3 = settings.get("n_steps", 1) > 1 and env.observation_space.shape is None
    is_wanted = n_stack > 1 or is_beyond_sb3 or may_idle(env) or any(settings.get(key) for key in BUFFER_KEYS)
    return is_wanted and not settings.get("replay_buffer_class")


def make_own_buffer(config: RunConfig, model: Any, size: int, n_stack: int) -> ExtendedReplayBuffer:
    settings = config.hyperparams
    priorities = settings.get("prioritized_replay")
    shape = (size, model.observation_space, model.action_space, model.device, model.n_envs)
    options: dict[str, Any] = {
        "handle_timeout_termination": settings.get("replay_buffer_kwargs", {}).get("handle_timeout_termination", True),
        "n_steps": settings.get("n_steps", 1),
        "gamma": model.gamma,
        "prioritized": {} if priorities is True else priorities or None,
        "masks": bool(settings.get("action_masks")),
        "may_idle": may_idle(model.env),
        "clip_reward": settings.get("clip_reward"),
    }
    if n_stack > 1:
        return FrameReplayBuffer(*shape, n_stack=n_stack, **options)
    return ExtendedReplayBuffer(*shape, **options)


def buffer_capacity(config: RunConfig, env: VecEnv, wanted: int, n_stack: int) -> int:
    """Pages of a buffer take memory only once they are written, so what counts is how far this run fills it."""
    # A tenth of a frame is allowed for the stacks that start episodes.
    copies = 1.1 / n_stack if n_stack > 1 else 1 if config.hyperparams.get("optimize_memory_usage") else 2
    each, free = transition_bytes(env.observation_space, env.action_space, copies), free_memory()
    filled = min(wanted, config.n_timesteps)
    if filled * each > free and not config.ignore_memory_check:
        raise config.error(
            "buffer_size",
            f"buffer_size: this run would fill {size_text(filled * each)} of replay buffer, "
            f"and {size_text(free)} is free. "
            f"Lower it ({flags('-params', f'buffer_size:{int(0.8 * free / each)}')}), "
            "or go on anyway with --ignore-memory-check.",
        )
    # The system may refuse even to reserve more than it has. A buffer that never wraps behaves the same at any size.
    return wanted if wanted * each <= free else min(wanted, max(free // each, filled + 10_000))
