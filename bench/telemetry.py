"""What logs, metrics and traces cost hello."""

import json
from functools import partial

import figures
import servers
from load import requests_per_second

ALL_OFF = "[telemetry]\nrequest_log = false\nrequest_metrics = false\ntraces_per_second = 0"
RUNS = 9
SECONDS = 3


def hello_per_second(config: str) -> float:
    """On a new node, since a long run would use up the app's allowance of log lines, and then cost less."""
    with servers.gale("examples/hello", config=config) as gale:
        requests_per_second(gale, seconds=1)
        rate = requests_per_second(gale, seconds=SECONDS)
        kept = [
            bool(json.loads(gale.admin("/api/v1/apps/app/logs?limit=1"))["entries"]),
            bool(json.loads(gale.admin("/api/v1/apps/app/traces"))),
            b"gale_requests_total" in gale.admin("/metrics"),
        ]
        if kept != [not config] * 3 or b"dropped" in gale.admin("/api/v1/apps/app/logs?level=warning"):
            raise SystemExit(f"The node did not keep what its settings say: {kept}")
        return rate


def telemetry() -> None:
    ours, theirs = figures.in_turns([partial(hello_per_second, config) for config in ("", ALL_OFF)], RUNS)
    figures.compare("Hello with logs, metrics and traces", ours, "With all three off", theirs, figures.Goal(0.9))
