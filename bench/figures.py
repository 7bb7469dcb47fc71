"""Takes figures in turns, and prints each as a row of one table."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

RUNS = 5
SECONDS = 5
COLUMNS = {"Work": 52, "Gale": 12, "Peer": 46, "Ratio (range of runs)": 22, "Goal": 0}


@dataclass(frozen=True)
class Goal:
    bound: float
    is_ceiling: bool = False

    def verdict(self, figure: float, unit: str = "") -> str:
        is_met = figure <= self.bound if self.is_ceiling else figure >= self.bound
        return f"{'At most ' if self.is_ceiling else ''}{self.bound:g}{unit}: {'met' if is_met else 'missed'}"


def at_most(bound: float) -> Goal:
    return Goal(bound, is_ceiling=True)


def in_turns(measurements: Sequence[Callable[[], float]], count: int = RUNS) -> list[list[float]]:
    """The figures of each measurement. Taking turns spreads the machine's moods over all."""
    runs = [[measure() for measure in measurements] for _ in range(count)]
    return [list(figures) for figures in zip(*runs, strict=True)]


def print_head() -> None:
    print_row(*COLUMNS)
    print_row(*("-" * max(width, 4) for width in COLUMNS.values()))


def print_row(*cells: str) -> None:
    padded = (cell.replace("|", "\\|").ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def compare(
    work: str, ours: list[float], peer: str, theirs: list[float], goal: Goal | None = None, unit: str = "/s"
) -> None:
    """The ratio is of the medians, and its range is over the pairs of runs."""
    our, their = statistics.median(ours), statistics.median(theirs)
    ratios = [one / other for one, other in zip(ours, theirs, strict=True)]
    ratio = f"{rounded(our / their)} ({rounded(min(ratios))} to {rounded(max(ratios))})"
    verdict = goal.verdict(our / their) if goal else ""
    print_row(work, rounded(our) + unit, f"{peer}: {rounded(their)}{unit}", ratio, verdict)


def state(work: str, figures: list[float], unit: str, goal: Goal | None = None) -> None:
    """For a figure with no peer. The worst run must meet the goal."""
    spread = f"({rounded(min(figures))} to {rounded(max(figures))}{unit})" if len(figures) > 1 else ""
    verdict = goal.verdict(max(figures) if goal.is_ceiling else min(figures), unit) if goal else ""
    print_row(work, rounded(statistics.median(figures)) + unit, "", spread, verdict)


def rounded(figure: float) -> str:
    """To three digits, which is more than the noise leaves."""
    near = float(f"{figure:.3g}")
    return f"{near:,.0f}" if abs(near) >= 100 else f"{near:g}"
