"""Whether new rows look unlike the training rows, and the weights that correct for it."""

from pmlcore.shift.detecting import detect_shift
from pmlcore.shift.drifting import DriftMonitor, drift
from pmlcore.shift.findings import Shift

__all__ = ["DriftMonitor", "Shift", "detect_shift", "drift"]
