"""The kernel cache, with one tiny kernel. Each call of `run` stands for a new process."""

import errno
import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
from numba.core.codegen import JITCPUCodegen

from rl_zoo.engine.jit import kernel
from tests.helpers import QUICK, weights

SOURCE = "def triple(x):\n    return 3 * x\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Returns whether the kernel had to be compiled."""
    (tmp_path / "tiny_kernel.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "home"))
    monkeypatch.delitem(sys.modules, "tiny_kernel", raising=False)
    function = importlib.import_module("tiny_kernel").triple

    def run(argument=2):
        function.__annotations__ = {"x": type(argument), "return": type(argument)}
        compiled = kernel(function)
        assert repr(compiled(argument)) == repr(3 * argument)
        return bool(compiled._dispatcher.stats.cache_misses)

    return run


def flip_a_bit(content):
    at = content.index(b"triple") + 1000
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[: len(content) // 2], lambda _: b"", lambda content: bytes(len(content)), flip_a_bit],
)
def test_a_damaged_file_costs_one_recompile(run, tmp_path, damage):
    assert run()
    (path,) = tmp_path.rglob("*.gz")
    path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [True, False]


def test_each_signature_has_its_own_code(run):
    assert [run(2), run(0.5), run(2), run(0.5)] == [True, True, False, False]


def test_each_kind_of_cpu_has_its_own_code(run, monkeypatch, tmp_path):
    assert run()
    with monkeypatch.context() as other:
        other.setattr(JITCPUCodegen, "magic_tuple", lambda _: ("x86_64", "another", "+sse2"))
        assert [run(), run()] == [True, False]
    assert not run()
    assert len({path.parent for path in tmp_path.rglob("*.gz")}) == 2


def test_where_the_home_cannot_be_written_the_code_is_kept_beside_the_source(run, tmp_path):
    # Permissions would not stop root, but a file in the folder's place does.
    (tmp_path / "home").touch()
    assert [run(), run()] == [True, False]


def test_where_nothing_can_be_written_each_run_compiles(run, tmp_path):
    shutil.rmtree(tmp_path / "__pycache__", ignore_errors=True)
    for name in ("home", "__pycache__"):
        (tmp_path / name).touch()
    assert [run(), run()] == [True, True]


def test_a_read_only_cache_is_still_read(run, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    assert run(2)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    assert [run(2), run(0.5), run(0.5)] == [False, True, True]


def test_a_user_with_no_home(run, monkeypatch):
    def refuse():
        raise RuntimeError("Could not determine home directory.")

    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(Path, "home", refuse)
    assert [run(), run()] == [True, False]


def test_a_first_run_says_that_it_compiles_and_gives_the_weights_of_a_later_one(zoo, tmp_path):
    """A new interpreter, with an empty cache."""
    first = zoo.start(f"train {QUICK}", env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "empty")})
    later = zoo.train(f"{QUICK} -f later")
    assert first.wait(300) == 0
    assert "Compiling" in first.output()
    assert weights("logs/ppo/CartPole-v1_1/CartPole-v1.zip").equal(weights(later / "CartPole-v1.zip"))
    compiled = {path.name.partition("-")[0] for path in (tmp_path / "empty").rglob("*.gz")}
    assert {"matmul.linear", "optimizers.step"} < compiled
