"""The learning rate as a function of the number of steps already taken."""

import bisect
import math
from collections.abc import Callable

from .description import Description

Schedule = Callable[[int], float]


def learning_rate(description: Description) -> float | Schedule:
    """A constant rate is a plain number, so that it costs a step nothing."""
    optimizer = description.optimizer
    keys = description.scheduler if description.scheduler.keys else optimizer
    steps = keys.integer("decay_steps")
    kind = description.scheduler.word("type", "exponential" if steps else "constant")
    if kind == "step":
        rates, last_steps = [float(rate) for rate in keys.words("learning_rate")], keys.integers("iteration")
        return lambda t: rates[bisect.bisect_left(last_steps, t)]

    rate = keys.real("learning_rate", 1e-4 if optimizer.word("type") == "sgd" else 1e-3)
    low, high = keys.real("min_learning_rate"), keys.real("max_learning_rate")
    schedules: dict[str, float | Schedule] = {
        "constant": rate,
        "exponential": lambda t: rate * math.pow(keys.real("decay_rate"), t / steps),
        "cosine": lambda t: low + (high - low) * (1 + math.cos(math.pi * (t % steps) / steps)) / 2,
        "linear": lambda t: max(low, high - (high - low) * t / steps),
    }
    return schedules[kind]
