"""The stretches of message time that a chunk covers, in a form that a plain index can search.

An index cannot find the intervals that overlap a range without passing over all that start before it. So
each span has a scale, which bounds its length: those of one scale start at most that far before the range.
"""

import numpy as np

from infrastructure.times import MINUTE
from telemetry.history.chunks import Numbers

MAX_SPANS = 8
MIN_GAP = 10 * MINUTE
SCALES = range(32, 65, 4)  # as powers of two: 4 s, a minute, 18 minutes, 5 hours, ...


def spans_of(times: Numbers) -> list[tuple[int, int]]:
    """The first and last time of each cluster, so that one wrong clock stretches no chunk over years."""
    earliest, latest = int(times.min()), int(times.max())
    if latest - earliest <= MIN_GAP:
        return [(earliest, latest)]
    ordered = np.sort(times)
    gaps = np.diff(ordered).view(np.uint64)  # a gap can pass 63 bits
    usual = int(np.sort(gaps)[len(gaps) // 2]) if len(gaps) > MAX_SPANS * 2 else 0
    widest = np.argsort(gaps)[1 - MAX_SPANS :].tolist()
    cuts = sorted(place for place in widest if int(gaps[place]) > max(MIN_GAP, 100 * usual))
    starts, ends = [0, *(cut + 1 for cut in cuts)], [*cuts, -1]
    return list(zip(ordered[starts].tolist(), ordered[ends].tolist(), strict=True))


def scale_of(earliest: int, latest: int) -> int:
    return next(scale for scale in SCALES if latest - earliest < 2**scale)
