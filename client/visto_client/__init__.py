"""Put an agent's tool calls behind a Visto server."""

from visto_client.client import Visto
from visto_client.errors import (
    ApprovalPending,
    DidNotRun,
    InDoubt,
    NotInRun,
    PolicyViolationError,
    ToolFailed,
    Unavailable,
    VistoError,
)
from visto_client.protocol import Permit
from visto_client.questions import Question
from visto_client.run import Run, current_run
from visto_client.upstream_tools import UpstreamTool

__all__ = [
    "ApprovalPending",
    "DidNotRun",
    "InDoubt",
    "NotInRun",
    "Permit",
    "PolicyViolationError",
    "Question",
    "Run",
    "ToolFailed",
    "Unavailable",
    "UpstreamTool",
    "Visto",
    "VistoError",
    "current_run",
]
