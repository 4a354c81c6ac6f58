"""Watching an agent."""

import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rl_zoo.algos.policies import PolicyAdapter, adapt
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ZooError
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.video import frame_rate, grab_frame
from rl_zoo.experiment.acting import ActionTap
from rl_zoo.experiment.agent import Agent, note_evaluation_env
from rl_zoo.experiment.evaluation import Evaluation, PlayedStep
from rl_zoo.games.window import NoDisplay, Window


@dataclass(frozen=True)
class Playback:
    """How long to play, in steps or in episodes, and how."""

    steps: int | None
    episodes: int | None
    n_envs: int
    seed: int
    deterministic: bool | None
    # The frames a second of a video, in place of the env's own.
    rate: float | None = None


@dataclass(frozen=True)
class Show:
    """What to show while the agent plays."""

    window: bool = True
    episodes: bool = True
    steps: bool = False
    progress: bool = False
    normalized_rewards: bool = False


def _open_window(agent: Agent) -> Window | None:
    try:
        return Window(f"{agent.config.algo} on {agent.config.env_name}")
    except NoDisplay as error:
        note(f"{error}, so only scores are printed. For a video: {command('record-video', agent.path)}")
        return None


def _action_text(action: object) -> str:
    if isinstance(action, dict):
        return "{" + ", ".join(f"{key}: {_action_text(part)}" for key, part in action.items()) + "}"
    if isinstance(action, tuple):
        return f"({', '.join(map(_action_text, action))})"
    return np.array2string(np.asarray(action), precision=3, max_line_width=10_000)


def _value_scale(agent: Agent, env: VecEnv) -> float:
    """What turns the critic's estimate into the env's own reward, where it learnt from normalised ones."""
    setting, normalizer = agent.config.hyperparams.get("normalize"), unwrap_vec_normalize(env)
    if normalizer is None or (isinstance(setting, dict) and not setting.get("norm_reward", True)):
        return 1.0
    return float(np.sqrt(normalizer.ret_rms.var + normalizer.epsilon))


@torch.no_grad()
def _print_step(number: int, step: PlayedStep, action: object, adapter: PolicyAdapter, scale: float) -> None:
    values = adapter.values(adapter.policy.obs_to_tensor(step.observations)[0], step.actions, step.starts)
    value = "none" if values is None else f"{scale * float(values[0].mean()):.4g}"
    print(f"Step {number}: action {_action_text(action)}, reward {step.rewards[0]:.4g}, value {value}")


def enjoy(agent: Agent, playback: Playback, show: Show, monitor_dir: Path | None) -> None:
    """Play for a number of steps or of episodes, or until Ctrl-C or the closing of the window."""
    steps, episodes, n_envs, seed = playback.steps, playback.episodes, playback.n_envs, playback.seed
    note_evaluation_env(agent, is_used=False)
    draws_itself = agent.config.hyperparams.get("env_kwargs", {}).get("render_mode") == "human"
    has_own_window = family_of(agent.config.env).has_own_window(agent.config.env)
    window = _open_window(agent) if show.window and not has_own_window else None
    result = Evaluation()
    with contextlib.ExitStack() as cleanup:
        if window is not None:
            cleanup.callback(window.close)
        render_mode = "human" if window and draws_itself else "rgb_array" if window or draws_itself else None
        env = cleanup.enter_context(contextlib.closing(agent.make_env(n_envs, seed, render_mode, monitor_dir)))
        totals = np.zeros(env.num_envs)
        normalizer = unwrap_vec_normalize(env) if show.normalized_rewards else None
        if normalizer is not None:
            normalizer.norm_reward = True
        tap, scale = ActionTap(env) if show.steps else None, 1.0 if normalizer else _value_scale(agent, env)
        played: Iterable[PlayedStep] = itertools.islice(
            agent.play(tap.env if tap else env, seed, playback.deterministic), steps
        )
        if show.progress:
            from rich.console import Console
            from rich.progress import track

            played = track(played, "Playing", total=steps, console=Console(stderr=True))
        adapter = adapt(agent.model.policy)
        cleanup.enter_context(contextlib.suppress(KeyboardInterrupt))
        for number, step in enumerate(played, 1):
            totals += step.rewards
            if tap:
                _print_step(number, step, tap.action, adapter, scale)
            for index, info in enumerate(step.infos):
                if "episode" in info and result.episodes != episodes:
                    if normalizer is not None:
                        info["episode"]["r"] = totals[index]
                    totals[index] = 0
                    result.add(info)
                    if show.episodes:
                        score, length = result.returns[-1], result.lengths[-1]
                        print(f"Episode {result.episodes}: reward {score:.2f}, length {length}", flush=True)
            if result.episodes == episodes:
                break
            try:
                if window is not None and not draws_itself and not window.show(grab_frame(env), frame_rate(env)):
                    break
            except ZooError as error:
                note(f"{error} Only scores are printed.")
                window = None
    if show.episodes and result.episodes:
        print(f"Mean {result}")
    elif show.episodes:
        print(f"No episode ended. Reward so far: {totals[0]:.2f}. For whole episodes, use --episodes N in place of -n.")
