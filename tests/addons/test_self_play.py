import csv
import io
from collections import Counter
from pathlib import Path

import numpy as np
import pettingzoo
import pytest
from gymnasium.utils.env_checker import check_env
from sb3_contrib import MaskablePPO

from rl_zoo.addons.self_play import ELO_STEP, PastSelf, SelfPlay, elo_after
from rl_zoo.deploy.versus import board_text
from rl_zoo.envs.families.two_player import FIXED, Opponent, PerfectTicTacToe, TwoPlayerGame, _values_of_moves
from tests.helpers import QUICK, QUICK_REPLAY, assert_resumes_exactly

GAME = "--env tictactoe_v3"
EAGER = "addons:self_play addons.self_play.games:4 addons.self_play.promote_at:0.3 addons.self_play.pool_size:2"


def outcomes(env, player, games):
    generator, found = np.random.default_rng(0), Counter()
    for game in range(games):
        observation, info = env.reset(seed=None if game else 0)
        while not info:
            observation, reward, *_, info = env.step(player.move(observation, env.action_masks(), generator))
        assert reward == info["outcome"]
        found[env.seat, reward] += 1
    return found


def test_random_play_has_the_known_odds_in_each_seat():
    found = outcomes(TwoPlayerGame("classic/tictactoe_v3"), Opponent(), 2000)
    # Exactly: the first player wins 737/1260, draws 160/1260 and loses 363/1260.
    odds = {(0, 1): 737, (0, 0): 160, (0, -1): 363, (1, 1): 363, (1, 0): 160, (1, -1): 737}
    assert {key: count / 1000 for key, count in found.items()} == pytest.approx(
        {key: count / 1260 for key, count in odds.items()}, abs=0.04
    )


def test_perfect_play_never_loses():
    env = TwoPlayerGame("classic/tictactoe_v3", opponent="perfect")
    assert outcomes(env, PerfectTicTacToe(), 40) == {(0, 0): 20, (1, 0): 20}
    assert {reward for _, reward in outcomes(env, Opponent(), 200)} == {0, -1}
    # After a corner, only the centre holds.
    assert [cell for cell, value in _values_of_moves(frozenset(), frozenset({0})).items() if value == 0] == [4]


@pytest.mark.parametrize(("name", "arguments"), [("connect_four_v3", {}), ("go_v6", {"board_size": 5}), ("rps_v2", {})])
def test_a_game_equals_pettingzoos_own_loop(name, arguments):
    env = TwoPlayerGame(f"classic/{name}", seat="second", **arguments)
    env.reset(seed=1)
    info, total, generator = {}, 0, np.random.default_rng(0)
    while not info:
        observation, reward, *_, info = env.step(Opponent().move(None, env.action_masks(), generator))
        assert observation in env.observation_space
        total += reward
    game, moves, rewards = pettingzoo.make("aec", f"classic/{name}", **arguments), list(env.moves), Counter()
    game.reset(seed=env.game_seed)
    for player in game.agent_iter():
        _, reward, terminated, truncated, _ = game.last()
        rewards[player] += reward
        game.step(None if terminated or truncated else moves.pop(0))
    assert (moves, total) == ([], rewards[game.possible_agents[1]])


def test_an_illegal_move_loses():
    env = TwoPlayerGame("classic/tictactoe_v3", seat="second")
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    assert env.step(env.moves[0])[1:] == (-1, True, False, {"opponent": FIXED, "outcome": -1})


def test_a_past_self_is_frozen_and_plays_its_policy():
    env = TwoPlayerGame("classic/tictactoe_v3", seat="second")
    policy = MaskablePPO("MlpPolicy", env, seed=0).policy
    policy.action_net.weight.data *= 300
    observation, mask = env.reset(seed=0)[0], env.action_masks()
    expected = policy.get_distribution(policy.obs_to_tensor(observation)[0], mask).distribution.probs[0].tolist()
    past, generator = PastSelf(policy, policy.state_dict()), np.random.default_rng(0)
    policy.action_net.weight.data.zero_()
    counts = np.bincount([past.move(observation, mask, generator) for _ in range(4000)], minlength=9)
    assert counts / 4000 == pytest.approx(expected, abs=0.025)
    assert counts[~mask].tolist() == [0]


def test_elo_settles_at_the_odds():
    assert elo_after(0, 0, 1) == ELO_STEP / 2
    rating = 0
    for _ in range(5000):
        rating = elo_after(rating, 100, 10 / 11)
    assert rating == pytest.approx(500, abs=0.1)


def test_only_games_against_past_selves_count_once_there_are_some():
    addon = SelfPlay()
    addon.add_game(FIXED, 1)
    addon.pool, addon.ratings = dict.fromkeys("12"), dict.fromkeys((FIXED, "1", "2"), 0)
    addon.add_game(FIXED, 1)
    addon.add_game("1", 0.5)
    assert addon.scores == [1, 0.5]
    assert addon.chances() == pytest.approx({FIXED: 0.2, "1": 0.2, "2": 0.6})


@pytest.mark.parametrize(
    "task",
    [
        f"--algo maskable_ppo {QUICK} {EAGER} vec_env_kwargs.start_method:fork --vec-env subproc",
        f"--algo dqn {QUICK_REPLAY} {EAGER}",
    ],
)
def test_the_pool_resumes_exactly(zoo, task):
    flags = f"{GAME} {task} -n 256 --resume-interval 0"
    whole, _ = assert_resumes_exactly(zoo, flags, crash_at=170, resume_from=160)
    with (whole / "progress.csv").open() as file:
        assert max(int(row["self_play/promotions"] or 0) for row in csv.DictReader(file)) > 2


def test_a_person_plays_the_agent(zoo, monkeypatch):
    run = zoo.train(f"{GAME} --algo maskable_ppo {QUICK} addons:self_play addons.self_play.promote_at:1")
    assert MaskablePPO.load(run / "tictactoe_v3.zip").action_space.n == 9
    score = zoo.json(f"evaluate {run} --episodes 20 --env-kwargs opponent:perfect")
    assert (score["wins"], score["draws"] + score["losses"]) == (0, 20)

    monkeypatch.setattr("sys.stdin", io.StringIO("ten\n" + "".join(f" {move} \n" for move in range(1, 10)) * 10))
    shown = zoo("enjoy --play --episodes 2 --env-kwargs seat:second").out
    assert " 1  2  3\n 4  5  6\n 7  8  9\nYour move, or q to quit: Type one of: 1, 2" in shown
    counts = [shown.count(result) for result in ("You win.", "A draw.", "The agent wins.")]
    assert sum(counts) == 2
    assert shown.endswith("You won {}, drew {} and lost {}.\n".format(*counts))
    for typed in ("q\n", ""):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        assert "You won 0, drew 0 and lost 0." in zoo("enjoy --play").out
    zoo(f"record-video {run} -n 3 --env-kwargs screen_height:96")

    env = TwoPlayerGame("classic/connect_four_v3", seat="first")
    env.reset(seed=1)
    *_, bottom, numbers = (line.split() for line in board_text(env.step(0)[0], 7).splitlines())
    assert (bottom[0], bottom[env.moves[1]], bottom.count("."), numbers) == ("X", "O", 5, list("1234567"))


def test_what_cannot_work_is_refused_first(zoo):
    zoo.refuses("train -params addons:self_play", "not a two-player game")
    zoo.refuses(f"train {GAME} -params addons:self_play normalize:true", "bare game")
    zoo.refuses(f"train {GAME} --algo ppo_lstm -params addons:self_play", "can't make an opponent")
    zoo.refuses(f"train {GAME} --algo sac -params addons:self_play", "can't choose")
    zoo.refuses("train --env connect_four_v3 --env-kwargs opponent:perfect", "only for tic-tac-toe")
    zoo.refuses(f"train {GAME} --env-kwargs oponent:perfect", "Did you mean 'opponent'")
    zoo.refuses("train --env PettingZoo-v0 --env-kwargs game:classic/nothing_v1", "nothing")
    assert not Path("logs").exists()
    zoo.refuses(f"enjoy {zoo.train(QUICK)} --play", "needs a two-player game")
