"""A sequence of kernels on the thread pool, and how many tasks and threads some work deserves."""

from samebits._core import settings
from samebits._core.layout import ceil_div, clamp, round_up
from samebits._native import OUT, cpu_kernel, launch_kernel, scratch, sequence, zero
from samebits._plans.base import Job, Work

TASK_TERMS = 1 << 15  # less than this is not worth another thread
MOST_TASK_TERMS = 1 << 25  # Ctrl-C is seen between tasks
MOST_SLOW_ITEMS = 1 << 19  # in a task, where each may miss the cache or take an exact route
TASKS_PER_THREAD = 8  # evens out threads that run at different speeds

Launch = tuple[str, bytes, int, int]  # kernel, parameters, tasks, threads


class CpuJob(Job):
    """`backend` is set on the class, as there is one CPU back end."""

    def __init__(
        self,
        work: Work,
        launches: list[Launch],
        workspace: int = 0,
        zeroed: int = 0,
        zeroed_output: int = 0,
        *,
        keeps_workspace: bool = False,
    ) -> None:
        level = settings.current().simd
        steps = [zero(OUT, zeroed_output)] if zeroed_output else []
        for name, parameters, tasks, threads in launches:
            kernel = cpu_kernel(level, name, len(parameters))
            steps.append(launch_kernel(kernel, tasks, threads, parameters, 0))
        plan = sequence(steps)
        if workspace:
            plan = scratch(plan, workspace, zeroed, keeps_workspace)
        super().__init__(self.backend, work, plan)


def threads_for(terms: int) -> int:
    return clamp(terms // TASK_TERMS, 1, settings.current().threads)


def tasks_for(terms: int) -> int:
    threads = threads_for(terms)
    even = 1 if threads == 1 else min(threads * TASKS_PER_THREAD, terms // TASK_TERMS)
    return max(even, terms // MOST_TASK_TERMS)


def tasks_for_slow(items: int, terms: int) -> int:
    return max(tasks_for(terms), items // MOST_SLOW_ITEMS)


def split_evenly(length: int, wanted: int, multiple: int = 64) -> tuple[int, int]:
    """About `wanted` splits, and their length."""
    split_length = round_up(ceil_div(max(length, 1), max(wanted, 1)), multiple)
    return max(ceil_div(length, split_length), 1), split_length
