"""The model card."""

import shlex

from rl_zoo.algos.table import algorithm_of
from rl_zoo.config.run_config import RunConfig
from rl_zoo.config.yaml_io import dump_yaml
from rl_zoo.deploy.hub.client import Repo
from rl_zoo.deploy.hub.layout import model_name
from rl_zoo.experiment.evaluation import Evaluation

_TEXT = """\
---
{metadata}---

# {title} on {env}

An agent of Stable-Baselines3. Mean {result}, with {actions} actions.

## Use

With rl_zoo:

```sh
rl-zoo pull {flags} {source}
rl-zoo enjoy {flags}
```

The repo has the layout of RL Baselines3 Zoo.

## Settings

```yaml
{settings}```
"""


def model_card(
    repo: Repo, config: RunConfig, settings: str, result: Evaluation, *, deterministic: bool, needs_trust: bool
) -> str:
    """The README, with the metadata from which the Hub shows the score.

    :param settings: the text of `config.yml`
    """
    title, env = algorithm_of(config).title, config.env_name if ":" in config.env or "." in config.env else config.env
    task = "reinforcement-learning"
    score = {"type": "mean_reward", "name": "mean_reward", "verified": False}
    entry = {
        "task": {"type": task, "name": task},
        "dataset": {"type": env, "name": env},
        "metrics": [{**score, "value": f"{result.mean_return:.2f} +/- {result.std_return:.2f}"}],
    }
    metadata = {
        "library_name": "stable-baselines3",
        "tags": [env, "deep-reinforcement-learning", task, "stable-baselines3"],
        "model-index": [{"name": title, "results": [entry]}],
    }
    source = ["-orga", repo.organization, *(["-name", repo.name] if repo.name != model_name(config.algo, env) else [])]
    return _TEXT.format(
        metadata=dump_yaml(metadata),
        title=title,
        env=env,
        result=result,
        actions="deterministic" if deterministic else "sampled",
        flags=shlex.join(["--algo", config.algo, "--env", env]),
        source=shlex.join([*source, *["--trust"] * needs_trust]),
        settings=settings,
    )
