"""From an agent to a repo, with a score, a video and a model card."""

import contextlib
import pickle
import re
import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from stable_baselines3.common.vec_env import unwrap_vec_normalize

from rl_zoo.config import objects
from rl_zoo.config.settings import portable
from rl_zoo.config.yaml_io import dump_yaml
from rl_zoo.core import files
from rl_zoo.core.console import note
from rl_zoo.core.errors import ZooError
from rl_zoo.core.renames import map_strings
from rl_zoo.deploy.hub import layout
from rl_zoo.deploy.hub.card import model_card
from rl_zoo.deploy.hub.client import Repo
from rl_zoo.deploy.play import Playback
from rl_zoo.deploy.video import record
from rl_zoo.experiment.agent import Agent, note_evaluation_env, player_of
from rl_zoo.experiment.evaluation import Evaluation, is_deterministic
from rl_zoo.experiment.loading.archive import Archive
from rl_zoo.experiment.loading.trust import unknown_code
from rl_zoo.experiment.scoring.plan import Plan
from rl_zoo.experiment.scoring.score import play
from rl_zoo.runs import peer
from rl_zoo.runs.run_dir import now

EPISODES = 10
_FOLDER_OF_CODE = re.compile(r"(?:[A-Z]:)?[/\\][^:'\"]*[/\\](?=[^/\\:'\"]+\.py\b)")


def _as_yaml(data: Any) -> str:
    """Without the folders of the user's code, which are private, and are not where another machine has it."""
    return dump_yaml(map_strings(lambda text: _FOLDER_OF_CODE.sub("", text), data))


def _write_settings(agent: Agent, folder: Path) -> None:
    """Only what playing needs goes into `args.yml`: a run's own also tells of its user's folders and accounts."""
    config = agent.config
    env_kwargs = portable(config.hyperparams.get("env_kwargs", {}))
    arguments = {"algo": config.algo, "env": config.env, "env_kwargs": env_kwargs or None}
    rare = {name: value for name in ("gym_packages", "algo_class", "key_orders") if (value := getattr(config, name))}
    files.write_text(folder / layout.CONFIG, _as_yaml(config.section()))
    files.write_text(folder / layout.ARGUMENTS, _as_yaml(arguments | rare))
    files.write_text(folder / layout.ENV_KWARGS, _as_yaml(env_kwargs))


def _write_metrics(agent: Agent, folder: Path) -> None:
    with zipfile.ZipFile(folder / layout.METRICS, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(agent.run.path.iterdir()) if agent.run.exists() else ():
            if layout.METRIC_FILE.fullmatch(path.name):
                archive.write(path, path.name)


def _score(agent: Agent, playback: Playback, folder: Path) -> Evaluation:
    """Play in the env that the repo describes, and keep the statistics with which that was done."""
    with contextlib.closing(agent.make_env()) as env:
        if (normalizer := unwrap_vec_normalize(env)) is not None:
            files.write_bytes(folder / layout.STATISTICS, pickle.dumps(normalizer))
    return play(player_of(agent), agent.config, Plan(EPISODES, playback.seed, playback.n_envs, playback.deterministic))


def push(
    agent: Agent, repo: Repo, playback: Playback, message: str, *, with_video: bool, public: bool
) -> tuple[Evaluation, bool]:
    """Upload the agent in one commit. Returns the score on its card, and whether the repo is private."""
    config, deterministic = agent.config, is_deterministic(agent.config, playback.deterministic)
    if objects.MODULE.search(repr([config.env, config.algo_class, config.hyperparams])):
        raise ZooError("This run uses objects from Python, which a repo can't hold. Train it from importable files.")
    note_evaluation_env(agent, is_used=False)
    with tempfile.TemporaryDirectory() as scratch:
        # Named after the env, as in a run, so that the settings can be read back as `pull` will read them.
        folder = Path(scratch, config.env_name)
        _write_settings(agent, folder)
        _write_metrics(agent, folder)
        shutil.copyfile(agent.path, folder / f"{layout.model_name(config.algo, config.env)}.zip")
        if names := unknown_code(peer.read_config(folder / layout.CONFIG), Archive(agent.path)):
            note(f"Not uploaded: {', '.join(names)}. Whoever pulls the agent needs these, and --trust.")
        result = _score(agent, playback, folder)
        summary = {"mean_reward": result.mean_return, "std_reward": result.std_return, "n_eval_episodes": EPISODES}
        files.write_json(
            folder / layout.RESULTS, {**summary, "is_deterministic": deterministic, "eval_datetime": now()}
        )
        try:
            if with_video:
                record(agent, playback, folder / layout.VIDEO)
        except ZooError as error:
            note(f"{error} The repo gets no video.")
        settings = (folder / layout.CONFIG).read_text(encoding="utf-8")
        card = model_card(repo, config, settings, result, deterministic=deterministic, needs_trust=bool(names))
        files.write_text(folder / layout.CARD, card)
        return result, repo.upload(folder, message, outdated=(layout.STATISTICS, layout.VIDEO), public=public)
