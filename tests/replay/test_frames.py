import tracemalloc

import numpy as np

from rl_zoo.replay.frames import _packed


def test_a_packed_stack_holds_only_its_compressed_size():
    stack = np.zeros((4, 84, 84), np.uint8)
    tracemalloc.start()
    packed = [_packed(stack) for _ in range(20)]
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < len(packed) * stack.nbytes / 10
