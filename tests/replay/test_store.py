import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.buffers import ReplayBuffer

from rl_zoo.replay import store
from rl_zoo.replay.store import DamagedFile, ReplayStore, files_of, row_arrays

RNG = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(store, "CHUNK_BYTES", 240)


def make_buffer(size, shared=False):
    options = {"optimize_memory_usage": shared, "handle_timeout_termination": not shared}
    return ReplayBuffer(2 * size, spaces.Box(0, 1, (3,)), spaces.Discrete(99), "cpu", n_envs=2, **options)


def add(buffer, count):
    for _ in range(count):
        buffer.add(*RNG.random((2, 2, 3)), RNG.integers(99, size=2), RNG.random(2), RNG.random(2) < 0.1, [{}, {}])


@settings(max_examples=40)
@given(st.integers(2, 70), st.lists(st.integers(0, 90), min_size=1, max_size=5), st.booleans())
def test_incremental_saves_restore_the_buffer_across_wraps(tmp_path_factory, size, bursts, shared):
    folder, buffer, added = tmp_path_factory.mktemp("replay"), make_buffer(size, shared), 0
    saver = ReplayStore(folder)
    for count in bursts:
        add(buffer, count)
        added += count
        manifest = saver.save(buffer, added)
        saver.keep_only([manifest])
        restored = make_buffer(size, shared)
        ReplayStore(folder).load(restored, manifest)
        assert (restored.pos, restored.full) == (buffer.pos, buffer.full)
        np.testing.assert_equal(row_arrays(vars(restored)), row_arrays(vars(buffer)))
        assert {path.name for path in folder.iterdir()} == files_of(manifest)


def test_a_save_writes_only_new_rows_and_damage_is_noticed(tmp_path):
    buffer, saver = make_buffer(1000), ReplayStore(tmp_path)
    add(buffer, 905)
    first = saver.save(buffer, 905)
    add(buffer, 3)
    new = files_of(saver.save(buffer, 908)) - files_of(first)
    assert len(files_of(first)) > 200
    assert 0 < len(new) <= 6
    (tmp_path / min(files_of(first))).write_bytes(b"noise")
    with pytest.raises(DamagedFile):
        saver.verify(first)
