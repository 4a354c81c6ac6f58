"""Every flag of the scripts of RL Baselines3 Zoo 2.9.2, as docs/start/from-rl-zoo3.md describes it."""

import csv
import importlib
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rl_zoo.cli.parsing import Parser
from rl_zoo.report import page
from rl_zoo.report.plots import metric as quick_plot
from tests.helpers import QUICK, TOYS, record

PLAY = """--env A-v0, -f|--folder x, --algo a2c, -n|--n-timesteps 5, --n-envs 2, --exp-id -1, --no-render,
    --deterministic, --stochastic, --load-best, --load-checkpoint 5, --load-last-checkpoint, --seed 3,
    --env-kwargs a:1 b:2, --custom-objects"""
FIGURE = "--figsize 8 5, --fontsize 14"
# The script, our command, and its flags, each with its spellings and a value.
WORKING = {
    ("train", "train"): """--algo a2c, --env A-v0, -tb|--tensorboard-log x, -i|--trained-agent x.zip,
        --truncate-last-trajectory False, -n|--n-timesteps 5, --num-threads 2, --log-interval -2, --eval-freq -1,
        --optimization-log-path x, --eval-episodes 3, --n-eval-envs 2, --save-freq 5, --save-replay-buffer,
        -f|--log-folder x, --seed 3, --vec-env subproc, --device cpu, --n-trials 3, --max-total-trials 3,
        -optimize|--optimize-hyperparameters, --no-optim-plots, --n-jobs 2, --sampler auto, --pruner halving,
        --n-startup-trials 3, --n-evaluations 3, --storage x.log, --study-name x, --trial-id 0, --verbose 0,
        --gym-packages a b, --env-kwargs a:1, --eval-env-kwargs a:1, -params|--hyperparams gamma:0.5,
        -conf|--conf-file x.yml, -uuid|--uuid, --track, --wandb-project-name x, --wandb-entity x, --wandb-group x,
        -P|--progress, -tags|--wandb-tags a b""",
    ("enjoy", "enjoy"): f"""{PLAY}, --num-threads 2, --verbose 0, --device cpu, --norm-reward, --reward-log x,
        --gym-packages a b, -P|--progress""",
    ("record_video", "record_video"): f"{PLAY}, -o|--output-folder x",
    ("record_training", "record_video"): "-g|--gif",
    ("plot_train", "plot"): f"""-a|--algo a2c, -e|--env A B, -f|--exp-folder x, {FIGURE}, -max|--max-timesteps 5,
        -x|--x-axis time, -y|--y-axis success, -w|--episode-window 5""",
    ("all_plots", "report"): """-a|--algos a2c ppo, -e|--env A B, -f|--exp-folders x y, -l|--labels a b,
        -k|--key successes, -max|--max-timesteps 5, -min|--min-timesteps 5, -o|--output x, -median|--median,
        --no-million, --no-display, -print|--print-n-trials""",
    ("plot_from_file", "report"): f"{FIGURE}, -r|--rliable, -vs|--versus",
}
REFUSED = """-i --input --merge -skip --skip-envs --keep-envs --skip-keys --keep-keys --skip-timesteps --format -loc
    --legend-loc -b --boxplot -iqm --iqm -ci --ci-size -latex --latex"""


@pytest.mark.parametrize(("script", "command"), WORKING)
def test_each_spelling_sets_one_value(script, command):
    parser = Parser()
    importlib.import_module(f"rl_zoo.cli.{command}").add_arguments(parser)
    defaults = vars(parser.read([]))
    for entry in WORKING[script, command].split(","):
        spellings, *values = shlex.split(entry)
        first, *others = (vars(parser.read([flag, *values])) for flag in spellings.split("|"))
        assert all(other == first for other in others), entry
        assert sum(first[name] != defaults[name] for name in first) == 1, entry
        assert set(spellings.split("|")) <= set(re.findall(r"(?<![\w-])--?[\w-]+", parser.format_help())), entry


def test_the_other_flags_are_refused(zoo):
    for flag in REFUSED.split():
        zoo.refuses(f"report {flag} x", f"does not take {flag}.")


def test_the_flags_of_train_enjoy_and_record_video_together(zoo):
    Path("own.py").write_text(
        f"import gymnasium, runpy\ngymnasium.register('Own-v0', runpy.run_path({str(TOYS)!r})['Walk'])"
    )
    Path("own.yml").write_text("Own-v0: {normalize: true, learning_starts: 16, batch_size: 8}")
    run = zoo.train(
        "--algo dqn --env Own-v0 --gym-packages own -conf own.yml -n 64 -tb board --num-threads 1 --log-interval 1 "
        "--eval-freq 32 --eval-episodes 3 --n-eval-envs 2 --save-freq 32 --save-replay-buffer -f runs --seed 3 "
        "--vec-env dummy --device cpu --verbose 0 --env-kwargs length:4 -params gamma:0.5 -uuid -P"
    )
    assert re.fullmatch(r"runs/dqn/Own-v0_1_[\w-]{36}", run.as_posix())
    assert np.load(run / "evaluations.npz")["results"].tolist() == [[4] * 3] * 2
    assert (run / "replay_buffer.pkl").exists() and list(Path("board/Own-v0/DQN_1").glob("events*"))
    agent = "--algo dqn --env Own-v0 -f runs --seed 1 --no-render --custom-objects -n 8"
    for flags, model in (
        ("--deterministic --exp-id 0 --n-envs 2 -P", "Own-v0.zip"),
        ("--load-best --stochastic --norm-reward", "best_model.zip"),
        ("--load-checkpoint 32 --device cpu --num-threads 1 --exp-id 1", "rl_model_32_steps.zip"),
        ("--load-last-checkpoint --env-kwargs reward:3 --reward-log played", "rl_model_64_steps.zip"),
    ):
        assert f"Loading {run / model}" in zoo(f"enjoy {agent} {flags}").err
    assert Path("played/0.monitor.csv").read_text().splitlines()[2].startswith("12.0,4,")
    zoo(f"record-video {agent} -o films -g --n-envs 2")
    assert [Image.open(path).n_frames > 1 for path in Path("films").iterdir()] == [True]


def peer_run(folder, seed, score, env="AntBulletEnv-v0", steps=(1000, 2000, 3000)):
    """Its return climbs to `score`, its length is ten times that, and it succeeds in half of its last episodes."""
    run = Path(folder, "ppo", f"{env}_{seed + 1}")
    (run / env).mkdir(parents=True)
    (run / f"{env}.zip").touch()
    (run / env / "config.yml").write_text("gamma: 0.99")
    (run / env / "args.yml").write_text(f"algo: ppo\nenv: {env}\nseed: {seed}\n")
    returns = np.array([[score * step / 3000] * 2 for step in steps])
    rows = "".join(f"{value},1000,{index + 1}\n" for index, value in enumerate(returns[:, 0]))
    (run / "0.monitor.csv").write_text(f'#{{"t_start": 1.0}}\nr,l,t\n{rows}')
    successes = [[True, step < 3000] for step in steps]
    np.savez(run / "evaluations.npz", timesteps=steps, results=returns, ep_lengths=10 * returns, successes=successes)


@pytest.fixture
def figures(zoo, monkeypatch):
    """The figures of the runs in `old` and `new`, by their file's name. Only those of a chosen size are rendered."""
    for seed, score in enumerate((3, 6, 30)):
        peer_run("old", seed, score)
    peer_run("new", 3, 90)
    peer_run("new", 4, 3, steps=(1000,))
    peer_run("new", 0, 1, env="Hopper-v5")
    made, save = {}, page.save_figure

    def keep(figure, path):
        made[path.name] = figure
        if path.name.endswith(("steps.png", "plot.png")) and figure.get_figwidth() == 10:
            save(figure, path)
        else:
            path.touch()

    for module in (page, quick_plot):
        monkeypatch.setattr(module, "save_figure", keep)
    return made


@pytest.mark.parametrize(
    ("flags", "scores"),
    [
        ("-f old --no-display -print -r -vs", [("ppo", 3, 13)]),
        ("-f old --median", [("ppo", 3, 6)]),
        ("-f old -max 2500", [("ppo", 3, 26 / 3)]),
        ("-f old -k successes", [("ppo", 3, 0.5)]),
        ("-f old -k ep_lengths", [("ppo", 3, 130)]),
        ("-f old new -l before after", [("ppo after", 2, 45.5), ("ppo before", 3, 13)]),
        ("-f old new -min 2000", [("ppo", 4, 32.25)]),
    ],
)
def test_flags_that_choose_the_scores(zoo, figures, flags, scores):
    zoo(f"report -a ppo -e Ant {flags}")
    rows = csv.DictReader(Path("report/final_scores.csv").read_text().splitlines())
    average = "median" if "median" in flags else "mean"
    assert [(row["method"], int(row["n"]), pytest.approx(float(row[average]))) for row in rows] == scores


@pytest.mark.parametrize(
    ("command", "path"), [("report", "report/curves_AntBulletEnv-v0_steps.png"), ("plot -w 1", "plot.png")]
)
def test_flags_that_shape_a_figure(zoo, figures, command, path):
    said = zoo(f"{command} -f old -e Ant Walker -l mine --figsize 10 8 --fontsize 15 --no-million -max 2000").err
    assert "No run matches Walker." in said
    assert Image.open(path).size == (1300, 1040)
    figure = figures[Path(path).name]
    axes = figure.axes[0]
    assert axes.xaxis.label.get_fontsize() == 15
    assert "2,000" in [label.get_text() for label in axes.get_xticklabels()]
    assert axes.lines[0].get_xdata().tolist() == [1000, 2000]
    assert "mine" in axes.lines[0].get_label()


def test_flags_that_leave_nothing_say_so(zoo, figures):
    zoo.refuses("report -f old new -l one", "one label for each folder")
    zoo.refuses("report -f old -k successes --score train", "success rates")
    zoo.refuses("report -f old -max 10", "before --max-timesteps")
    zoo.refuses("plot -f old -min 1e6", "end at step 3,000")


def test_eval_env_kwargs_merge_into_those_of_training(zoo):
    run = zoo.train(f"--env {TOYS}:Walk {QUICK} --env-kwargs length:4 reward:2 --eval-env-kwargs reward:5")
    assert record(run)["evaluation"]["mean_return"] == 20
