"""Semi-gradient Q-learning with any smooth model, and the models that break it (chapter 8).

With one action it is TD(0).
"""

from rlcourse.semi_gradient.learning import SemiGradientResult, semi_gradient_q
from rlcourse.semi_gradient.models import (
    SmoothModel,
    linear_model,
    network_model,
    network_weights,
    spiral_model,
)

__all__ = [
    "SemiGradientResult",
    "SmoothModel",
    "linear_model",
    "network_model",
    "network_weights",
    "semi_gradient_q",
    "spiral_model",
]
