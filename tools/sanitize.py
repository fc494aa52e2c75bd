"""Run known answers on the GPU for compute-sanitizer, with every array allocated to the byte.

compute-sanitizer --tool memcheck python tools/sanitize.py [START STEP]
"""

import sys

from samebits._plans.cuda import memory
from samebits._selftest import check_device, known_answers


def allocate_exactly(block, pool, size):
    """The pool rounds sizes up and reuses blocks, which would hide overruns and stale reads."""
    block.address = pool.take(max(size, 1))


def main():
    start, step = map(int, sys.argv[1:] or (0, 1))
    memory.Block.__init__, memory.Block.__del__ = allocate_exactly, lambda block: None
    trials = check_device("cuda", known_answers()[start::step])
    failures = [failure for trial in trials for failure in trial.failures]
    print(f"{sum(trial.rows for trial in trials)} runs, {len(failures)} wrong")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
