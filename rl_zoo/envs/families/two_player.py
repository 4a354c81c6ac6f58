"""A two-player PettingZoo game as a Gymnasium env: the agent takes one seat, and an opponent the other."""

import copy
import os
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rl_zoo.config.imports import import_object
from rl_zoo.config.values import choice, text
from rl_zoo.core.errors import BadValue, did_you_mean, require

# The opponent that the env was made with, by its name in a pool.
FIXED = "fixed"

_GAMES = ("tictactoe_v3", "connect_four_v3", "go_v6", "rps_v2")
_LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))
_STATE = ("_np_random", "games", "seat", "rival", "game_seed")


class Opponent:
    """Plays any legal move. Others subclass it."""

    def move(self, observation: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> int:
        legal = np.flatnonzero(mask)
        return int(legal[generator.integers(len(legal))])

    def game_over(self, observation: np.ndarray, outcome: int) -> None:
        """:param outcome: this player's own: 1, 0 or -1"""


@cache
def _values_of_moves(own: frozenset[int], other: frozenset[int]) -> dict[int, int]:
    """Negamax over the whole of tic-tac-toe."""

    def value(marks: frozenset[int]) -> int:
        has_won = any(marks.issuperset(line) for line in _LINES)
        return 1 if has_won else -max(_values_of_moves(other, marks).values(), default=0)

    return {cell: value(own | {cell}) for cell in range(9) if cell not in own | other}


class PerfectTicTacToe(Opponent):
    """Draws evenly from the best moves, so that it tries every sound line."""

    def move(self, observation: np.ndarray, mask: np.ndarray, generator: np.random.Generator) -> int:
        values = _values_of_moves(*(frozenset(np.flatnonzero(observation[..., side]).tolist()) for side in (0, 1)))
        best = max(values.values())
        return super().move(observation, np.array([values.get(cell) == best for cell in range(9)]), generator)


def _make_game(name: str, arguments: dict[str, Any]) -> Any:
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    pettingzoo = require("pettingzoo", "pettingzoo", "A two-player game")
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    try:
        is_path = "." in name or ":" in name
        game = import_object(name)(**arguments) if is_path else pettingzoo.make("aec", name, **arguments)
    except PettingZooRegistryError as error:
        raise BadValue(f"game: {error}") from None
    except TypeError as error:
        if (found := re.search(r"unexpected keyword argument '(.*?)'", str(error))) is None:
            raise
        raise BadValue(f"there is no argument '{found[1]}'.{did_you_mean(found[1], ('opponent', 'seat'))}") from None
    if not isinstance(game, pettingzoo.AECEnv) or len(game.possible_agents) != 2:
        raise BadValue(f"game: {name} is not a turn-based (AEC) PettingZoo game of two players.")
    first, second = ((game.observation_space(player), game.action_space(player)) for player in game.possible_agents)
    if first != second or not isinstance(first[1], spaces.Discrete):
        raise BadValue(f"game: the players of {name} need the same observations and the same Discrete moves.")
    # These only check the order and the legality of moves, as TwoPlayerGame does in less time.
    while type(game).__name__ in ("OrderEnforcingWrapper", "AssertOutOfBoundsWrapper", "TerminateIllegalWrapper"):
        game = game.env
    return game


class TwoPlayerGame(gym.Env[np.ndarray, int]):
    """One step is a move of the agent and the opponent's answer. An illegal move ends the game with a reward of -1.

    :param game: a PettingZoo id, or the dotted path of a function that makes an AEC env. Further arguments go to it.
    :param opponent: `random`, or `perfect` for tic-tac-toe
    :param seat: the agent's: `first`, `second`, or `both` in turn
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(
        self, game: str, opponent: str = "random", seat: str = "both", render_mode: str | None = None, **arguments: Any
    ) -> None:
        self.render_mode = render_mode
        self.game = _make_game(text(game), {**arguments, **({"render_mode": render_mode} if render_mode else {})})
        self.seats = {"first": [0], "second": [1], "both": [0, 1]}[choice("both", "first", "second")(seat)]
        is_perfect = choice("random", "perfect")(opponent) == "perfect"
        if is_perfect and not self.game.metadata.get("name", "").startswith("tictactoe"):
            raise BadValue("there is a perfect opponent only for tic-tac-toe. Use opponent: random.")
        self.opponents: dict[str, Opponent] = {FIXED: PerfectTicTacToe() if is_perfect else Opponent()}
        self.chances = {FIXED: 1.0}

        self.players = list(self.game.possible_agents)
        self.action_space = copy.deepcopy(self.game.action_space(self.players[0]))
        space = self.game.observation_space(self.players[0])
        self.holds_mask = isinstance(space, spaces.Dict) and {"observation", "action_mask"} <= space.keys()
        self.own_space = space["observation"] if self.holds_mask else space
        box: Any = self.own_space if isinstance(self.own_space, spaces.Box) else spaces.flatten_space(self.own_space)
        self.observation_space = spaces.Box(box.low.astype(np.float32), box.high.astype(np.float32))
        self._np_random = None
        self.games, self.seat, self.rival, self.game_seed = 0, 0, FIXED, 0
        self.moves: list[int] | None = None

    def set_opponents(self, opponents: Mapping[str, Opponent], chances: Mapping[str, float]) -> None:
        """Draw each game's opponent from these, and from the fixed one if `chances` names it."""
        self.opponents, self.chances = {FIXED: self.opponents[FIXED], **opponents}, dict(chances)
        if self.rival not in self.chances:
            self.rival = list(self.chances)[-1]

    def _view(self, seat: int) -> tuple[np.ndarray, np.ndarray]:
        player = self.players[seat]
        seen = self.game.observe(player)
        mask = seen["action_mask"] if self.holds_mask else self.game.infos[player].get("action_mask")
        observation = seen["observation"] if self.holds_mask else seen
        if not isinstance(self.own_space, spaces.Box):
            observation = spaces.flatten(self.own_space, observation)
        mask = np.ones(self.action_space.n) if mask is None else mask  # type: ignore[attr-defined]
        return np.array(observation, np.float32), np.array(mask, bool)

    def _begin(self) -> None:
        self.game.reset(seed=self.game_seed)
        self.moves, self.totals, self.terminated, self.truncated = [], [0.0, 0.0], False, False

    def _play(self, move: int) -> None:
        assert self.moves is not None
        self.moves.append(move)
        game = self.game
        game.step(move)
        rewards = game.rewards
        self.totals = [total + float(rewards[player]) for total, player in zip(self.totals, self.players, strict=True)]
        self.terminated = any(game.terminations.values())
        self.truncated = not self.terminated and any(game.truncations.values())

    def _wait_for_turn(self) -> np.ndarray:
        while not (self.terminated or self.truncated) and self.game.agent_selection != self.players[self.seat]:
            self._play(self.opponents[self.rival].move(*self._view(1 - self.seat), self.np_random))
        observation, self.mask = self._view(self.seat)
        if self.terminated or self.truncated:
            self.opponents[self.rival].game_over(self._view(1 - self.seat)[0], -self._outcome())
        return observation

    def _outcome(self) -> int:
        return int(np.sign(self.totals[self.seat] - self.totals[1 - self.seat]))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.games = self.games if seed is None else 0
        self.seat, self.games = self.seats[self.games % len(self.seats)], self.games + 1
        shares = np.cumsum(list(self.chances.values()))
        self.rival = list(self.chances)[np.searchsorted(shares, self.np_random.random() * shares[-1], "right")]
        # A hand of poker can end before the agent has had a move.
        while True:
            self.game_seed = int(self.np_random.integers(2**31))
            self._begin()
            observation = self._wait_for_turn()
            if not (self.terminated or self.truncated):
                return observation, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        before = self.totals[self.seat]
        if self.mask[action]:
            self._play(int(action))
        else:
            self.totals[self.seat], self.terminated = before - 1, True
        observation = self._wait_for_turn()
        info = {"opponent": self.rival, "outcome": self._outcome()} if self.terminated or self.truncated else {}
        return observation, self.totals[self.seat] - before, self.terminated, self.truncated, info

    def action_masks(self) -> np.ndarray:
        return self.mask

    def render(self) -> Any:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def state_dict(self) -> dict[str, Any]:
        """The open game is kept as its seed and its moves. Whoever set the opponents sets them again."""
        return {"moves": self.moves, **{name: getattr(self, name) for name in _STATE}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _STATE})
        if state["moves"] is not None:
            self._begin()
            for move in state["moves"]:
                self._play(move)
            self.mask = self._view(self.seat)[1]


gym.register("PettingZoo-v0", f"{__name__}:TwoPlayerGame")
for _game in _GAMES:
    gym.register(_game, f"{__name__}:TwoPlayerGame", kwargs={"game": f"classic/{_game}"})
