"""Back ends turn a description of work into a job of kernel launches for one device."""

from samebits._backends.base import Backend, BadStructure, Job
from samebits._backends.cpu import CPU
from samebits._native import FloatMode as default_float_mode

__all__ = ["CPU", "Backend", "BadStructure", "Job", "default_float_mode"]
