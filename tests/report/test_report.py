import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import stats

from rl_zoo.report.groups import read_groups
from rl_zoo.report.plots.figures import curve_band
from rl_zoo.report.tables import Estimate, Table
from rl_zoo.runs.run_dir import find_runs
from tests.helpers import QUICK, ROOT, TOYS

HOSTILE = "=<script>document.title=1</script> $x^{ & 50%_|"


def peer_run(algo, env, seed, score, settings="gamma: 0.99", evaluated=True):
    """A finished run as RL Baselines3 Zoo leaves it, whose return climbs to `score` in 200 steps."""
    run = Path("logs", algo, f"{env}_{len(list(Path('logs', algo).glob(f'{env}_*'))) + 1}")
    (run / env).mkdir(parents=True)
    (run / f"{env}.zip").touch()
    (run / env / "config.yml").write_text(
        f"!!python/object/apply:collections.OrderedDict\n- - [{settings.replace(':', ',')}]"
    )
    (run / env / "args.yml").write_text(f"algo: {algo}\nenv: {env}\nseed: {seed}\n")
    rows = "".join(f"{score * share},100,{share}\n" for share in (0.5, 1))
    (run / "0.monitor.csv").write_text(f'#{{"t_start": 1.0}}\nr,l,t\n{rows}')
    if evaluated:
        np.savez(run / "evaluations.npz", timesteps=[100, 200], results=[[score / 2], [score]], ep_lengths=[[9], [9]])
    return run


def table(name):
    return list(csv.DictReader(Path(f"out/{name}.csv").read_text().splitlines()))


def test_groups_and_numbers_from_the_peers_folders(zoo):
    for seed in range(4):
        for env, scale in (("A-v0", 1), ("B-v0", 100)):
            peer_run("ppo", env, seed, scale * (5 + seed), f"gamma: {0.5 if scale == 1 else 0.9}")
            peer_run("a2c", env, seed, scale * 2 * seed)
    peer_run("ppo", "A-v0", 9, 1, "gamma: 0.1")
    repeat, stopped = peer_run("a2c", "A-v0", 0, 0), peer_run("a2c", "A-v0", 7, 99)
    (stopped / "A-v0.zip").unlink()
    said = zoo("report logs -o out").err
    assert f"{repeat} is left out: it repeats" in said
    assert f"{stopped} is left out: it is interrupted" in said
    assert "ppo (gamma=0.1) is left out of the aggregates" in said
    rows = table("final_scores")
    assert [(row["env"], row["method"], row["n"], float(row["mean"])) for row in rows] == [
        ("A-v0", "a2c", "4", 3),
        ("A-v0", "ppo", "4", 6.5),
        ("A-v0", "ppo (gamma=0.1)", "1", 1),
        ("B-v0", "a2c", "4", 300),
        ("B-v0", "ppo", "4", 650),
    ]
    # Four runs with no skew get a t interval whose tails are 2.5% / 1.5.
    assert float(rows[1]["high"]) == pytest.approx(6.5 + stats.t.isf(0.025 / 1.5, 3) * 1.29099 / 2, abs=1e-3)
    assert rows[2]["high"] == ""
    assert {row["method"]: float(row["IQM"]) for row in table("iqm")} == {"a2c": 3 / 8, "ppo": 6.5 / 8}
    assert [(row["X"], float(row["probability"])) for row in table("improvement")] == [("ppo", 14.5 / 16)]
    for name in ("final_scores", "iqm", "improvement"):
        assert all("95" in Path(f"out/{name}.{kind}").read_text() for kind in ("csv", "md", "tex"))
    for name in ("curves_A-v0_steps", "curves_B-v0_time", "iqm", "profiles", "improvement"):
        assert Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert Image.open(f"out/{name}.png").width > 500
    steps, (middle, _, _) = curve_band(read_groups(find_runs(Path("logs")))[0][1], "train/return", "steps")
    assert (steps.tolist(), middle.tolist()) == ([100, 200], [3.25, 4.875])

    Path("ranges.yml").write_text("A-v0: [0, 10]\n")
    zoo.refuses("report -o out --score-ranges ranges.yml", "B-v0: [0, 500]")
    zoo("report -o out --score-ranges ranges.yml -e A -a a2c")
    assert float(table("iqm")[0]["IQM"]) == pytest.approx(0.3)
    assert not Path("out/curves_B-v0_time.png").exists()


def test_unlike_scores_are_not_mixed(zoo):
    peer_run("ppo", "A-v0", 0, 8)
    peer_run("ppo", "A-v0", 1, 8, evaluated=False)
    zoo("report -o out")
    assert [(row["from"], row["mean"]) for row in table("final_scores")] == [("last 100 training episodes", "6.0")]
    zoo.refuses("report --score eval", "Not every run on A-v0 has evaluations")
    zoo.refuses("report nowhere", "no folder")
    zoo.refuses("report -o logs/ppo/A-v0_1/A-v0.zip", "Can't write")


def test_the_page_in_a_browser(zoo, tmp_path_factory):
    for seed in range(2):
        for label in ("plain", HOSTILE):
            run = zoo.train(f"--env {TOYS}:Bandit {QUICK} --eval-freq 64 --seed {seed} --label '{label}'")
        zoo(f"record-video {run} -n 10 --format {'mp4' if seed else 'gif'}")
    zoo("report logs -o out")
    alone = shutil.copy("out/index.html", tmp_path_factory.mktemp("elsewhere"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, requests, problems = browser.new_page(viewport={"width": 400, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(Path(alone).as_uri())
        assert page.title().endswith("comes first, with a mean return of 10.00, on Bandit")
        assert page.locator("table:visible").count() == 0
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert {"Final scores", "Success rate"} <= set(page.locator("summary").all_inner_texts())
        assert page.locator("td", has_text=f"ppo {HOSTILE}").count() >= 4
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
        assert page.locator("video").evaluate("async video => { await video.play(); return video.duration }") == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert ([url for url in requests if not url.startswith("data:")], problems) == ([Path(alone).as_uri()], [])
        browser.close()


def test_the_first_screen_says_whether_the_agent_beats_the_rule(zoo):
    shutil.copytree(ROOT / "examples" / "battery", Path.cwd(), dirs_exist_ok=True)
    for seed in range(2):
        zoo(f"train -conf battery.yml {QUICK} --seed {seed}")
    zoo("report logs -o out -k return")
    (row,) = [
        x for x in table("baselines") if (x["set"], x["metric"], x["baseline"]) == ("test (held out)", "return", "rule")
    ]
    assert Image.open("out/curves_Battery_steps.png").width > 500
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page = browser.new_page(viewport={"width": 1280, "height": 600})
        page.goto(Path("out/index.html").resolve().as_uri())
        assert page.title() == "ppo loses to rule on Battery"
        answer = page.get_by_text("ppo loses to rule:")
        assert (
            "It wins 0% of the episodes" in answer.inner_text() and page.locator("img").first.bounding_box()["y"] < 500
        )
        assert f"a difference of {float(row['difference']):.1f} [" in answer.inner_text()
        box = answer.bounding_box()
        assert box["y"] + box["height"] < 600
        browser.close()


def test_text_stays_text_in_each_table_format():
    made = Table("t", "Title", "Caption.", "95% interval", ["name", "mean"], [[HOSTILE, Estimate(-1.0, -2.0, 0.5)]])
    assert list(csv.reader(made.as_csv().splitlines()))[1] == [f"'{HOSTILE}", "-1.0", "-2.0", "0.5", "95% interval", ""]
    assert r"\</script\> \$x^{ \& 50%\_\| | -1.00 [-2.00, 0.50] |" in made.as_markdown()
    assert r"\$x\textasciicircum{}\{ \& 50\%\_\textbar{} & -1.00 {[}-2.00, 0.50{]} \\" in made.as_latex()


def test_plot_draws_what_exists(zoo):
    ours, theirs = zoo.train(QUICK), peer_run("a2c", "A-v0", 0, 8)
    for axis in ("steps", "time", "episodes"):
        zoo(f"plot {theirs} -x {axis} -y reward eval/return -w 500 -o {axis}.png")
        assert (np.asarray(Image.open(f"{axis}.png"))[..., :3] == (0, 0x72, 0xB2)).all(axis=2).sum() > 500
    said = zoo(f"plot {ours} {theirs} --metric train/loss success").err
    assert f"{theirs} has no train/loss" in said
    assert "No run has 'train/success'" in said
    zoo.refuses(f"plot {ours} --metric train/los", "Did you mean 'train/loss'", "eval/return, ")
