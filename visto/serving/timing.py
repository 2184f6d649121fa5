"""How long the gate takes to answer, summed over the web processes of one `serve`."""

import os
from collections.abc import Iterable

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.multiprocess import MultiProcessCollector

# prometheus_client keeps its counts in this folder when the variable is set.
SHARED = "PROMETHEUS_MULTIPROC_DIR"
GATE = Histogram(
    "visto_gate_seconds",
    "From an ask to its answer, with the wait for a thread",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
    registry=None,
)
FAST = Counter("visto_fast_answers", "Asks and results that were answered on the event loop", registry=None)


def collect() -> Iterable[Metric]:
    return (
        MultiProcessCollector(None).collect() if SHARED in os.environ else [*GATE.collect(), *FAST.collect()]
    )
