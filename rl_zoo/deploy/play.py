"""Watching an agent, and playing against one in the terminal."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from stable_baselines3.common.vec_env import unwrap_vec_normalize

from rl_zoo.algos.policies import PolicyAdapter, adapt
from rl_zoo.core.console import command, note
from rl_zoo.core.errors import ConfigError, ZooError
from rl_zoo.envs.families.two_player import Opponent
from rl_zoo.envs.registry import family_of
from rl_zoo.envs.video import frame_rate, grab_frame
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


@torch.no_grad()
def _print_step(number: int, step: PlayedStep, adapter: PolicyAdapter) -> None:
    values = adapter.values(adapter.policy.obs_to_tensor(step.observations)[0], step.actions, step.starts)
    value = "none" if values is None else f"{float(values[0].mean()):.4g}"
    action = np.array2string(np.asarray(step.actions[0]), precision=3)
    print(f"Step {number}: action {action}, reward {step.rewards[0]:.4g}, value {value}")


def enjoy(agent: Agent, playback: Playback, show: Show, monitor_dir: Path | None) -> None:
    """Play for a number of steps or of episodes, or until Ctrl-C or the closing of the window."""
    steps, episodes, n_envs, seed = playback.steps, playback.episodes, playback.n_envs, playback.seed
    note_evaluation_env(agent, is_used=False)
    draws_itself = agent.config.hyperparams.get("env_kwargs", {}).get("render_mode") == "human"
    has_own_window = family_of(agent.config.env).has_own_window(agent.config.env)
    window = _open_window(agent) if show.window and not has_own_window else None
    result, totals = Evaluation(), np.zeros(n_envs)
    with contextlib.ExitStack() as cleanup:
        if window is not None:
            cleanup.callback(window.close)
        render_mode = "human" if window and draws_itself else "rgb_array" if window or draws_itself else None
        env = cleanup.enter_context(contextlib.closing(agent.make_env(n_envs, seed, render_mode, monitor_dir)))
        normalizer = unwrap_vec_normalize(env) if show.normalized_rewards else None
        if normalizer is not None:
            normalizer.norm_reward = True
        played: Iterable[PlayedStep] = itertools.islice(agent.play(env, seed, playback.deterministic), steps)
        if show.progress:
            from rich.console import Console
            from rich.progress import track

            played = track(played, "Playing", total=steps, console=Console(stderr=True))
        adapter = adapt(agent.model.policy)
        cleanup.enter_context(contextlib.suppress(KeyboardInterrupt))
        for number, step in enumerate(played, 1):
            totals += step.rewards
            if show.steps:
                _print_step(number, step, adapter)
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
        print(f"No episode ended. Reward so far: {totals[0]:.2f}. For whole episodes, use --episodes N.")


_RESULTS = {1: "You win.", 0: "A draw.", -1: "The agent wins."}


class _Leave(Exception):
    """The person has played enough."""


def board_text(observation: np.ndarray, n_moves: int) -> str:
    """A board of two planes with the number of each move in its place, or else the bare observation."""
    if observation.ndim != 3 or observation.shape[2] != 2:
        return np.array2string(observation, max_line_width=120, precision=2)
    height, width = observation.shape[:2]
    free = np.arange(1, n_moves + 1).reshape(height, width).astype(str) if n_moves == height * width else "."
    rows = np.where(observation[..., 0], "X", np.where(observation[..., 1], "O", free)).tolist()
    rows += [range(1, width + 1)] if n_moves == width else []
    return "\n".join(" ".join(f"{cell:>2}" for cell in row) for row in rows)


class Person(Opponent):
    def __init__(self, n_moves: int, games: int | None) -> None:
        self.n_moves, self.games = n_moves, games
        self.outcomes = Counter[int]()

    def move(self, observation: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> int:
        legal = {str(move + 1): int(move) for move in np.flatnonzero(mask)}
        print(f"\n{board_text(observation, self.n_moves)}")
        while (answer := input("Your move, or q to quit: ").strip().lower()) not in legal:
            if answer in ("q", "quit", "exit"):
                raise _Leave
            print(f"Type one of: {', '.join(legal)}")
        return legal[answer]

    def game_over(self, observation: np.ndarray, outcome: int) -> None:
        print(f"\n{board_text(observation, self.n_moves)}\n{_RESULTS[outcome]}")
        self.outcomes[outcome] += 1
        if self.outcomes.total() == self.games:
            raise _Leave


def play_against(agent: Agent, games: int | None, seed: int, deterministic: bool | None) -> None:
    """Play a number of games, or until the person quits."""
    if not family_of(agent.config.env).is_two_player:
        raise ConfigError(f"--play needs a two-player game, and {agent.config.env_name} is not one. Leave it out.")
    with contextlib.closing(agent.make_env(1, seed)) as env:
        person = Person(int(env.action_space.n), games)  # type: ignore[attr-defined]
        env.env_method("set_opponents", {"person": person}, {"person": 1.0})
        print("You are X, and the agent is O.")
        with contextlib.suppress(_Leave, EOFError, KeyboardInterrupt):
            for _ in agent.play(env, seed, deterministic):
                pass
    print(f"\nYou won {person.outcomes[1]}, drew {person.outcomes[0]} and lost {person.outcomes[-1]}.")
