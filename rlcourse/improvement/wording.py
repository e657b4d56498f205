"""Numbers as a report shows them."""

import numpy as np


def figure(x: float, span: float = 0.0) -> str:
    """Enough digits to tell apart numbers that are ``span`` apart, or else three."""
    size = span if span > 1e-9 * abs(x) else abs(x) / 10 or 1.0
    decimals = int(1 - np.floor(np.log10(size)))
    return f"{x:.3g}" if decimals > 8 or abs(x) >= 1e9 else f"{x:z,.{max(decimals, 0)}f}"


def share(x: float) -> str:
    """A percentage that is never rounded to all or nothing."""
    return "under 1%" if 1e-9 < x < 0.005 else "over 99%" if 0.995 < x < 1 - 1e-9 else f"{x:z.0%}"
