"""The CPU back end: cuts work into tasks for the kernels in _kernels/cpu."""

from samebits._plans.cpu.job import CpuJob
from samebits._plans.cpu.plans import CpuBackend

CPU = CpuJob.backend = CpuBackend()
