"""How a counter's readings add up, in a trigger's `increase_over` and a stream's `increase` alike."""


def counter_step(high: float, reading: float) -> tuple[float, float]:
    """The new high, and the rise. A fall is a reset, but one of under a tenth is jitter and leaves the high."""
    if reading >= high:
        return reading, reading - high
    return (high, 0) if high - reading < abs(high) / 10 else (reading, reading)
