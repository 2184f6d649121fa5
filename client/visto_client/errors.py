from typing import Any

from visto_client.questions import Question


class VistoError(Exception):
    """The tool was not run by this attempt."""

    # Of an answer that refused the request, whoever gave it.
    http_status: int | None = None


class NotInRun(VistoError):
    pass


class Unavailable(VistoError):
    """The server gave no usable answer, however often it was asked."""


class InDoubt(VistoError):
    """Another attempt was told to go and has not reported. A person settles it."""


class ToolFailed(VistoError):
    """This call ran earlier, and this is the error that it reported."""


class PolicyViolationError(VistoError):
    """A refusal. Where no rule caused it, `code` is the call's status: rejected, expired or cancelled."""

    def __init__(self, message: str, call: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        call = call or {}
        violation = call.get("violation") or {}
        self.message = message
        self.status: str | None = call.get("status")
        self.code: str | None = violation.get("code") or self.status
        self.tool: str | None = call.get("tool")
        self.arguments: dict[str, Any] = violation.get("arguments") or call.get("arguments") or {}
        self.policy: str | None = violation.get("policy")
        self.rule: str | None = violation.get("rule")
        self.limit: str | int | None = violation.get("limit")
        self.observed: str | int | None = violation.get("observed")

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class ApprovalPending(VistoError):
    """Nobody has decided yet. The run stays open: make the same call in it later."""

    def __init__(self, message: str, call: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        call = call or {}
        approval = call.get("approval") or {}
        self.run_id: str | None = call.get("run")
        self.call_id: str | None = call.get("id")
        self.tool: str | None = call.get("tool")
        self.approval_id: str | None = approval.get("id")
        self.url: str | None = approval.get("url")
        self.expires_at: str | None = approval.get("expires_at")
        # Set if it is the run's user who must answer.
        question = Question.of(call)
        self.question_id: str | None = question.id if question else None
        self.summary: str | None = question.summary if question else None

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))


class DidNotRun(Exception):
    """A tool raises this to say that it did nothing. After any other error, it may have acted."""

    _is_spent = False

    def spend(self) -> bool:
        """Says whether this is its first report. It may rise on through an outer tool, which did act."""
        was_spent, self._is_spent = self._is_spent, True
        return not was_spent


def for_model(error: VistoError | DidNotRun) -> str:
    """What a model reads in place of the tool's result."""
    return str(error) if isinstance(error, ToolFailed | InDoubt) else f"The tool did not run. {error}"
