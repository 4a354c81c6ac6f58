import os

from rl_zoo.core.process.children import child_process, process_context


def report(pipe):
    pipe.send(os.environ.get("DATA_FOLDER"))


def seen_by_a_child():
    context = process_context(None, preload="rl_zoo.jobs.preload")
    reader, writer = context.Pipe(duplex=False)
    (process := child_process(context, report, writer)).start()
    process.join()
    return reader.recv() if reader.poll() else "nothing"


def test_a_child_has_the_present_environment_variables(monkeypatch):
    for value in ("first", "second"):
        monkeypatch.setenv("DATA_FOLDER", value)
        assert seen_by_a_child() == value
    monkeypatch.delenv("DATA_FOLDER")
    assert seen_by_a_child() is None
