"""The checks of an env, in their order."""

import itertools
import pickle
import traceback
import warnings
from collections.abc import Iterator

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from rl_zoo.algos.table import ALGORITHMS
from rl_zoo.checking import contract
from rl_zoo.checking.findings import Checkup, Finding
from rl_zoo.checking.sample import Sample, Subject, take_sample
from rl_zoo.checking.signals import SIGNALS
from rl_zoo.config import user_modules
from rl_zoo.core.console import command
from rl_zoo.core.errors import ConfigError, ZooError, describe
from rl_zoo.core.libraries import is_library
from rl_zoo.core.state.generators import random_state_kept
from rl_zoo.core.state.snapshot import pickled
from rl_zoo.envs.random_play import ignores_seed, random_steps
from rl_zoo.envs.registry import family_of, stdout_to_stderr
from rl_zoo.envs.vector.local import LocalVecEnv
from rl_zoo.envs.vector.stack import base_of, load_vec_env, save_vec_env
from rl_zoo.experiment.resolution.resolve import Request, resolve
from rl_zoo.experiment.scoring.players import rehearse

# Below this many steps a second, a million take more than a quarter of an hour in the env alone.
SLOW = 1000


def _describe(sample: Sample, subject: Subject) -> dict[str, str]:
    lengths, speed = [length for length, _ in sample.episodes], sample.steps_per_second
    episodes = f"none ended in {len(sample.rewards):,} steps of random play"
    if lengths:
        mean_return = sum(sample.rewards[: sum(lengths)]) / len(lengths)
        episodes = f"{np.mean(lengths):,.0f} steps and a return of {mean_return:,.4g}, on average in random play"
    fitting = [
        name
        for name, spec in ALGORITHMS.items()
        if spec.can_choose(sample.action_space) and (subject.masks or not spec.masks)
    ]
    masking = [name for name in fitting if ALGORITHMS[name].masks or "action_masks" in ALGORITHMS[name].extra_keys]
    facts = {
        "Observations": " ".join(str(sample.observation_space).split())[:200],
        "Actions": " ".join(str(sample.action_space).split())[:200] + ", with masks" * subject.masks,
        "Episodes": episodes,
        "Metrics": ", ".join(sorted(sample.info_keys)[:20]),
        "Speed": f"{speed:,.0f} steps a second" + ". Spread its envs over cores with --n-workers." * (speed < SLOW),
        "Algorithms": (", ".join(fitting) or "none") + f" ({', '.join(masking)} can use the masks)" * subject.masks,
    }
    return {name: fact for name, fact in facts.items() if fact}


def _resume_problems(subject: Subject, n_steps: int) -> list[str]:
    """Save the env in mid-play, restore it into a new one, and see whether the two go on alike."""

    def play(env: VecEnv, seed: int) -> list[bytes | None]:
        return [pickled(step[:3]) for step in itertools.islice(random_steps(env, subject.masks, seed), n_steps)]

    with subject.opened() as env:
        env.reset()
        play(env, 0)
        state = pickle.dumps(save_vec_env(env))
        expected = play(env, 1)
    with subject.opened() as env:
        problems = load_vec_env(env, pickle.loads(state))
        return problems or ["a restored env played differently"] * (play(env, 1) != expected)


def _findings(subject: Subject, facts: dict[str, str]) -> Iterator[Finding]:
    subject = subject.with_masks_found()
    sample = take_sample(subject)
    facts.update(_describe(sample, subject))
    for signal in SIGNALS:
        yield from signal(sample, subject.config)
    with subject.opened() as env:
        is_single = isinstance(base_of(env), LocalVecEnv)
        if ignores_seed(env, subject.masks):
            yield Finding(
                "warning",
                "seeding",
                "It plays the same episode whatever the seed, so a score rests on one episode and has no interval.",
                "Draw the start from self.np_random, or list scenarios in eval_sets, as in "
                "test: {start: {each: [0, 100, 200]}}.",
            )
    affordable = max(int(sample.steps_per_second / 10), 3)
    if is_single:
        broken = [
            *contract.values_in_spaces(subject),
            *contract.seeding(subject, min(contract.EPISODE_STEPS, affordable)),
        ]
        # The libraries would stop at the same mistakes, and say less about them.
        yield from broken or contract.library_checks(subject)
    else:
        facts["Not checked"] = "bounds and seeding, as it steps its own envs together"
    # Into the middle of a later episode, if there is time.
    length = sample.episodes[0][0] if sample.episodes else 0
    problems = _resume_problems(subject, min(length + length // 2 + 20, 5 * affordable))
    facts["Resume"] = "not exact" if problems else "exact"
    if problems:
        advice = "A run resumes, but to other weights. Methods state_dict and load_state_dict make it exact."
        yield Finding("warning", "resume", f"Resume will not be exact: {'; '.join(problems)}.", advice)
    rehearse(subject.config, ())


def _crash(error: Exception) -> Finding:
    if isinstance(error, ZooError):
        return Finding("error", "API", str(error), "Fix that, and check again.")
    frames = list(traceback.walk_tb(error.__traceback__))
    own = [(frame, line) for frame, line in frames if not is_library(frame.f_globals.get("__name__", ""))]
    frame, line = (own or frames)[-1]
    place = f"{frame.f_code.co_filename}, line {line}, in {frame.f_code.co_name}"
    return Finding("error", "crash", f"It raised {describe(error)}", f"Look at {place}.")


def check(request: Request) -> Checkup:
    user_modules.refresh()
    if "env" not in request.options and not request.conf:
        raise ConfigError("Name the env, as in `rl-zoo check my_env.py:MyEnv`, or give its config with -conf.")
    config = resolve(request.without_defaults(), lambda _: None)
    if family_of(config.env).is_shared:
        raise ConfigError(f"A game has its own check: {command('game', 'check', config.env)}")
    checkup = Checkup({"Env": config.env_name})
    with stdout_to_stderr(), random_state_kept(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            for finding in _findings(Subject(config), checkup.facts):
                checkup.findings.append(finding)
        except ConfigError:
            raise
        except Exception as error:
            checkup.findings.append(_crash(error))
    return checkup
