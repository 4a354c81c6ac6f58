"""Logs that were cut short, removed, or saved again by an editor or a spreadsheet."""

import codecs
import csv
import io
import shutil
from pathlib import Path

import pytest

from rl_zoo.core.errors import ZooError
from rl_zoo.experiment.logging.metrics import CsvWriter
from rl_zoo.report.run_logs import logged_metrics, training_episodes
from rl_zoo.runs.run_dir import RunDir
from tests.helpers import QUICK, ROOT, TOYS, record
from tests.resume_cases import fingerprint

# Each of the two envs has ended 8 episodes at the resume point, and 11 at the crash.
FLAGS = f"--env {TOYS}:Walk {QUICK} --env-kwargs length:4 --save-freq 64 --eval-freq 32"
MONITOR = '#{"t_start": 100.5, "env_id": "A-v0"}\nr,l,t,is_success\r\n1.5,10,0.5,False\r\n-2.0,20,1.5,True\r\n'


def as_editor(text):
    return codecs.BOM_UTF8 + "".join(f"{line}\r\n\r\n" for line in text.splitlines()).encode()


def as_spreadsheet(text):
    """Whole numbers lose their point, booleans are in capitals, and every cell is quoted, those of the JSON too."""
    saved = io.StringIO()
    rows = [[cell.removesuffix(".0").replace("True", "TRUE") for cell in row] for row in csv.reader(text.splitlines())]
    csv.writer(saved, quoting=csv.QUOTE_ALL).writerows([*row, ""] for row in rows)
    return saved.getvalue().encode()


def sorted_down(text):
    lines, start = text.splitlines(keepends=True), 1 + text.startswith("#")
    return "".join(lines[:start] + lines[start:][::-1]).encode()


def keep_lines(path, count, extra=0):
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:count]) + lines[count][:extra])


@pytest.fixture
def crashed(zoo):
    zoo.crash(f"train {FLAGS}", at_step=90)
    return RunDir(Path("logs/ppo/Walk_1"))


@pytest.mark.parametrize("save", [as_editor, as_spreadsheet, lambda text: text.rstrip().encode(), sorted_down])
def test_a_monitor_file_saved_again_reads_the_same(zoo, save):
    run = RunDir(zoo.train(f"{QUICK} -n 32"))
    run.monitor(1).unlink()
    run.monitor(0).write_bytes(save(MONITOR))
    found = training_episodes(run)
    assert found["train/return"].values.tolist() == [1.5, -2]
    assert found["train/return"].steps.tolist() == [10, 30]
    assert found["train/return"].seconds.tolist() == [0.5, 1.5]
    assert found["train/success"].values.tolist() == [0, 1]


def test_a_log_that_cannot_be_read_is_named(zoo):
    run = RunDir(zoo.train(QUICK))
    for content, cause in (
        (MONITOR.replace(",", ";").encode(), "has no line that names the columns r,l,t"),
        (MONITOR.encode("utf-16"), "Save it as UTF-8 CSV"),
        (MONITOR.replace("1.5,10", '"1,5",10').encode(), "line 3: r is '1,5'"),
        (MONITOR.replace("1.5,10", "1,5,10").encode(), "line 3: it has 5 cells for 4 columns"),
    ):
        run.monitor(0).write_bytes(content)
        with pytest.raises(ZooError, match=cause):
            training_episodes(run)
    zoo.refuses("plot", "0.monitor.csv, line 3")
    zoo.refuses("report", "0.monitor.csv, line 3")


def test_metrics_that_are_not_numbers_are_named(zoo, capfd):
    run = RunDir(Path())
    run.progress_csv.write_text('time/total_timesteps,loss,phase\n1,"0,5",warm\n2,3,cold\n3,4')
    assert logged_metrics(run)["loss"].values.tolist() == [3]
    said = capfd.readouterr().err
    assert "values of loss, such as '0,5'" in said and "line 4: the last row is not whole" in said
    assert "phase" not in said


def test_a_resume_after_an_editor_loses_nothing(zoo, crashed):
    whole = zoo.train(f"{FLAGS} -f whole")
    for path, save in ((crashed.monitor(0), as_editor), (crashed.monitor(1), sorted_down)):
        path.write_bytes(save(path.read_text()))
    crashed.progress_csv.write_bytes(as_editor(crashed.progress_csv.read_text()))
    crashed.evaluations.write_bytes(crashed.evaluations.read_bytes()[:50])
    assert "Warning" not in zoo(f"train --resume {crashed.path}").err
    assert fingerprint(crashed.path) == fingerprint(whole)


def test_a_resume_says_which_rows_are_missing(zoo, crashed):
    keep_lines(crashed.monitor(0), 2 + 5, extra=4)
    crashed.monitor(1).unlink()
    keep_lines(crashed.progress_csv, 1)
    (events,) = crashed.path.glob("tensorboard/events*")
    events.write_bytes(b"")
    said = zoo(f"train --resume {crashed.path}").err
    assert "0.monitor.csv lacks 3 of its 8 episodes. Its last is at" in said
    assert "1.monitor.csv lacks 8 of its 8 episodes" in said
    assert "progress.csv lacks 1 of its 1 rows before step 64" in said
    assert f"{events.name} is cut short" in said
    assert training_episodes(crashed)["train/return"].values.tolist() == [4] * (32 - 11)
    assert logged_metrics(crashed)["eval/mean_reward"].steps.tolist() == [64, 96, 128]
    assert "0.monitor.csv lost 3 episodes" in zoo("plot").err
    assert "lacks" not in zoo(f"train --resume {crashed.path} -n 160").err


def test_later_rows_do_not_hide_a_deleted_one_and_what_is_unread_is_kept(zoo, crashed):
    lines = crashed.monitor(0).read_bytes().splitlines(keepends=True)
    crashed.monitor(0).write_bytes(b"".join(lines[:3] + lines[4:]))
    semicolons = crashed.monitor(1).read_bytes().replace(b",", b";")
    crashed.monitor(1).write_bytes(semicolons)
    said = zoo(f"train --resume {crashed.path}").err
    assert "0.monitor.csv lacks 1 of its 8 episodes" in said and "no line that names the columns" in said
    assert (crashed.path / "1.monitor.csv.unread1").read_bytes() == semicolons
    assert len(training_episodes(crashed)["train/return"]) == 32 - 9


def test_the_logs_of_a_format_1_resume_point(zoo):
    shutil.unpack_archive(ROOT / "tests" / "data" / "format-1.tar.xz")
    run = RunDir(Path("logs/dqn/CartPole-v1_1"))
    edited, cut = (RunDir(Path(shutil.copytree(run.path, name))) for name in ("edited", "cut"))
    edited.monitor(0).write_bytes(as_spreadsheet(run.monitor(0).read_text()))
    keep_lines(cut.monitor(0), 2)
    assert all(".csv" not in zoo(f"train --resume {whole.path}").err for whole in (run, edited))
    first, second = (training_episodes(whole)["train/return"].values.tolist() for whole in (run, edited))
    assert first == second
    assert "0.monitor.csv lacks 3 of its 3 episodes" in zoo(f"train --resume {cut.path}").err
    assert record(cut.path)["status"] == "finished"


def test_metrics_saved_again_while_the_run_goes_on(tmp_path):
    writer = CsvWriter(tmp_path / "progress.csv")
    # SB3's logger.dump() has step 0 unless it is given one.
    for index, step in enumerate((5, 0, 5, 9)):
        writer.write({"x": index}, {}, step)
        writer.path.write_bytes(as_editor(writer.path.read_text()))
    writer.write({"y": 7}, {}, 9)
    assert writer.path.read_text() == "time/total_timesteps,x,y\n5,0,\n0,1,\n5,2,\n9,3,7\n"
