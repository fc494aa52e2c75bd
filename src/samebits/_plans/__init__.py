"""Descriptions of work, and the planners that turn one into kernel launches for a device."""

from samebits._native import FloatMode as default_float_mode
from samebits._plans.base import Backend, BadStructure, Job
from samebits._plans.cpu import CPU

__all__ = ["CPU", "Backend", "BadStructure", "Job", "default_float_mode"]
