"""Pictures of results. They need matplotlib, which the ``plot`` extra brings.

Each function draws on ``ax``, or on new axes, and returns them. Arrays may be on any device, and
further keywords, such as ``sample_weight`` and ``mask``, go to the metric of the same name.
"""

from .calibration import calibration_curve
from .confusion import confusion_matrix
from .curves import precision_recall_curve, roc_curve
from .errors import bias_variance, residuals
from .report import report

__all__ = [
    "bias_variance",
    "calibration_curve",
    "confusion_matrix",
    "precision_recall_curve",
    "report",
    "residuals",
    "roc_curve",
]
