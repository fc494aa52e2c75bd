"""Failures that users have reported, each run live with stock libraries and with samebits.

A case is a file with a function from the devices and the stock libraries to a report.
"""

from collections.abc import Callable

from samebits._apps.demo import cg, division, matmul, qmc, sampling
from samebits._apps.demo.report import Report
from samebits._apps.demo.stock import Stock

CASES: dict[str, Callable[[list[str], list[Stock]], Report]] = {
    "division": division.run,
    "matmul": matmul.run,
    "cg": cg.run,
    "sampling": sampling.run,
    "qmc": qmc.run,
}
