"""Error bars for Monte Carlo series, and a comparison of two runs that names the bad term."""

from samebits.montecarlo._columns import read
from samebits.montecarlo._compare import compare
from samebits.montecarlo._estimate import Estimate, estimate
from samebits.montecarlo._result import ColumnComparison, Comparison, Verdict

__all__ = ["ColumnComparison", "Comparison", "Estimate", "Verdict", "compare", "estimate", "read"]
