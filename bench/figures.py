"""Takes figures in turns, and reports them as ratios."""

import statistics
from collections.abc import Callable, Sequence

RUNS = 5
SECONDS = 5


def in_turns(measurements: Sequence[Callable[[], float]], count: int = RUNS) -> list[list[float]]:
    """The figures of each measurement. Taking turns spreads the machine's moods over all."""
    runs = [[measure() for measure in measurements] for _ in range(count)]
    return [list(figures) for figures in zip(*runs, strict=True)]


def ratio(ours: list[float], theirs: list[float], *, least: float | None = None, most: float | None = None) -> str:
    of_medians = statistics.median(ours) / statistics.median(theirs)
    of_runs = [our / their for our, their in zip(ours, theirs, strict=True)]
    goal = ""
    if least:
        goal = f"; goal {least}: {verdict(of_medians >= least)}"
    elif most:
        goal = f"; goal at most {most}: {verdict(of_medians <= most)}"
    return f"{of_medians:.3g} times (runs {min(of_runs):.3g} to {max(of_runs):.3g}{goal})"


def report_rates(work: str, ours: list[float], peer: str, theirs: list[float], goal: float | None) -> None:
    rates = f"Gale {statistics.median(ours):,.0f}/s, {peer} {statistics.median(theirs):,.0f}/s"
    print(f"{work}: {rates}: {ratio(ours, theirs, least=goal)}", flush=True)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
