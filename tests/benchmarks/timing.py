"""Timing that is fair on a noisy machine."""

import time


def best_times(*functions, seconds=3.0):
    """The best wall time of each function, warmed up and then run in turns."""
    for function in functions:
        function()
    best, end, rounds = [float("inf")] * len(functions), time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < end:
        for index, function in enumerate(functions):
            start = time.perf_counter()
            function()
            best[index] = min(best[index], time.perf_counter() - start)
        rounds += 1
    return best
