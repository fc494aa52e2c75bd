"""Our kernels on a framework's OpenMP threads, for which a thread of Python's stands in."""

import ctypes
import math
import threading

import numpy as np
import pytest
from checks import assert_bits
from samples import generator

import samebits as sb
from samebits import _native
from samebits._core import settings

Part = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
TeamRun = ctypes.CFUNCTYPE(None, Part, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
TeamSize = ctypes.CFUNCTYPE(ctypes.c_int)


@pytest.mark.parametrize(("threads", "is_used"), [(2, False), (3, True), (5, True)])
def test_a_lent_team_takes_tasks_until_the_loan_ends(threads, is_used):
    library, runs = ctypes.CDLL(_native.__file__), []

    @TeamRun
    def run(part, data, *_):
        others = [threading.Thread(target=part, args=(data,)) for _ in range(2)]
        for other in others:
            other.start()
        part(data)
        for other in others:
            other.join()
        runs.append(data)

    x, size = generator().standard_normal((8, 1 << 16)), TeamSize(lambda: 3)
    right = np.array([math.fsum(row) for row in x])
    with settings.override(threads=threads):
        library.samebits_lend_team(run, size)
        try:
            assert_bits(sb.sum(x, 1), right)
            assert bool(runs) is is_used
            runs.clear()
            elsewhere = threading.Thread(target=sb.sum, args=(x, 1))
            elsewhere.start()
            elsewhere.join()
        finally:
            library.samebits_end_loans()
        assert_bits(sb.sum(x, 1), right)
    assert not runs
