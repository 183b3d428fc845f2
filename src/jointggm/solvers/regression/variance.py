"""The best variance of one random coefficient, with all else held.

With γ = d², and s_k and e_k from `mixed`, twice the rows times the objective changes from γ = 0 by

    Σ_k [log(1 + γ s_k) − γ e_k / (1 + γ s_k)] + 2 price √γ

Zero is always a local minimum of that, which is why a gradient or EM step can never leave it.
"""

import math

from jointggm.arrays import Floats
from jointggm.runtime.jit import compiled, inlined


@compiled
def best_variance(s: Floats, e: Floats, price: float, current: float) -> tuple[float, float]:
    """The better of zero and the minimum that Fisher scoring finds, and what it gains over `current`."""
    if price == math.inf:
        return 0.0, 0.0
    ratio = current
    damping = 1.0
    last = 0.0
    for _ in range(40):
        score = information = 0.0
        for k in range(len(s)):
            inverse = 1.0 / (1.0 + ratio * s[k])
            score += (e[k] * inverse - s[k]) * inverse
            information += (s[k] * inverse) ** 2
        step = (score - (price / math.sqrt(ratio) if ratio else 0.0)) / information
        damping *= 0.5 if step * last < 0.0 and abs(step) > 0.5 * abs(last) else 1.0
        ratio = max(ratio + damping * step, 0.0)
        last = step
        if not ratio > 0.0 or abs(step) < 1e-7 * ratio:
            break
    before = _cost(s, e, price, current)
    after = _cost(s, e, price, ratio)
    if not after < 0.0:
        ratio = 0.0
        after = 0.0
    return (ratio, before - after) if after <= before else (current, 0.0)


@inlined
def _cost(s: Floats, e: Floats, price: float, ratio: float) -> float:
    total = 2.0 * price * math.sqrt(ratio)
    determinant = 1.0
    for k in range(len(s) if ratio else 0):
        determinant *= 1.0 + ratio * s[k]
        total -= ratio * e[k] / (1.0 + ratio * s[k])
        if determinant > 1e100:
            total = total + math.log(determinant)
            determinant = 1.0
    return total + math.log(determinant)
