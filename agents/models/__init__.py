from agents.hosted.models import HttpTool, ModelSetup
from agents.models.agents import Agent, ApiKey, Credential, Pause
from agents.models.calls import NOT_STARTED, REPORTED, STOPPED, UNREPORTED, Call, CallStatus, call_digest
from agents.models.derived import ArgumentKey, MaskedValue, RunText
from agents.models.erased import ErasedArgument, RetentionKey
from agents.models.kinds import KindMark, KindScan, Vouch
from agents.models.messages import Message
from agents.models.runs import CLOSED, NEW, OPEN, Origin, Run, RunData, RunStatus, Spend, Turn

__all__ = [
    "CLOSED",
    "NEW",
    "NOT_STARTED",
    "OPEN",
    "REPORTED",
    "STOPPED",
    "UNREPORTED",
    "Agent",
    "ApiKey",
    "ArgumentKey",
    "Call",
    "CallStatus",
    "Credential",
    "ErasedArgument",
    "HttpTool",
    "KindMark",
    "KindScan",
    "MaskedValue",
    "Message",
    "ModelSetup",
    "Origin",
    "Pause",
    "RetentionKey",
    "Run",
    "RunData",
    "RunStatus",
    "RunText",
    "Spend",
    "Turn",
    "Vouch",
    "call_digest",
]
