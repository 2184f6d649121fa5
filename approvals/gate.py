"""A runtime asks whether a tool may run, and asks again until it is told to go or to stop."""

import secrets
import time
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from functools import partial
from typing import Any
from uuid import UUID

from agents import masking, stored_facts, usage
from agents.history import erased_calls, kind_marks
from agents.history.stored import StoredHistory
from agents.hosted import programs
from agents.models import NEW, REPORTED, UNREPORTED, Call, CallStatus, Origin, Run, call_digest
from agents.planning import MAX_CALLS
from agents.read_only import ReadOnlyTools
from agents.storage import lookups
from agents.upstreams import catalogue
from approvals import lifecycle, requester, then_run
from approvals.errors import Conflict, ForAnUpstream, TooMany
from approvals.facts import putting_off
from approvals.facts.fetching import Fetched
from approvals.facts.live import LiveFacts, Wanted
from approvals.grants import using as grants
from approvals.grants.models import Grant
from approvals.models import Approval, ApprovalStatus, Asking
from approvals.review import final_rejections, votes
from approvals.storage import fact_turns
from approvals.storage.locks import locked_run
from approvals.telemetry import spans
from audit.actions import Action
from policies.agent_policy import PolicyViolationError
from policies.engine import layers
from policies.engine.asking import Asked, Setting
from policies.engine.layers import Layer, Verdict
from policies.engine.money import ZERO
from policies.engine.violations import Code, Source
from visto_core import canonical, clock
from visto_core.actors import VISTO, Actor, Permission, requires
from visto_relay import answers

PAUSED_CALLS_A_MINUTE = 600
PAUSED_BYTES_A_MINUTE = 20_000_000
_SHORT_ARGUMENTS = 4000
_AN_UPSTREAMS = "This tool is an upstream's, so Visto sends it. Call it at /mcp, or ask at runs/ID/calls."

# From whoever would run the tool. It is given a locked call and what the policy found, and may replace that.
Objection = Callable[[Call, PolicyViolationError | None], PolicyViolationError | None]


class Instruction(StrEnum):
    """What the runtime is to do: the API's `decision`."""

    ALLOW = "allow"
    WAIT = "wait"
    DENY = "deny"
    DONE = "done"
    IN_DOUBT = "in_doubt"


@dataclass(frozen=True)
class Request:
    tool_call_id: str
    tool: str
    arguments: dict[str, Any]
    attempt: str = ""
    cost_usd: Decimal = ZERO
    tokens: int = 0
    reason: str = ""
    # A hosted model's arguments were not a JSON object.
    malformed: bool = False
    objection: Objection | None = None
    # The server that it is for. A grant holds for no other.
    destination: str = ""
    # How the runtime can ask the requester.
    asking: str = Asking.PAGE
    # Of the tool. Such a call uses no fact up.
    is_read_only: bool = False
    fetched: Fetched = field(default_factory=Fetched, compare=False)


@dataclass(frozen=True)
class Answer:
    decision: Instruction
    call: Call
    message: str = ""
    approval: Approval | None = None
    # Why a call that stays approved cannot go yet.
    put_off: PolicyViolationError | None = None

    @property
    def question(self) -> str | None:
        """What the runtime is to put to the requester now."""
        is_prompt = self.decision == Instruction.ALLOW and self.call.is_behind_a_prompt
        if is_prompt or (self.approval and self.approval.awaits_requester):
            return requester.question(self.call)
        return None

    @property
    def confirmation(self) -> str | None:
        """Of an `allow` that rests on the requester: whether their yes is `given`, or takes a `prompt`."""
        if self.decision != Instruction.ALLOW:
            return None
        if self.call.is_behind_a_prompt:
            return "prompt"
        return "given" if self.call.was_held and Approval.for_call(self.call).confirmed else None


@requires(Permission.RUN)
def ask(run_id: UUID, request: Request, *, by: Actor, lease: int | None = None) -> Answer:
    return request.fetched.until_enough(partial(_ask, run_id, request, by, lease, time.time_ns()))


def _ask(run_id: UUID, request: Request, by: Actor, lease: int | None, began: int) -> Answer:
    digest = call_digest(request.tool, request.arguments)
    earlier = lookups.calls_with_identity(UUID(str(run_id)), request.tool_call_id, digest)
    with locked_run(run_id, by=by, lease=lease, will_read=[earlier]) as run:
        # A request that comes back with its facts has passed this already.
        if not request.fetched.answers:
            require_its_runner(run, request.tool, by=by, lease=lease)
        has_facts = any(policy.facts_for(request.tool) for policy in run.agent.policies)
        call = call_for(run, request, digest, may_be_put_off=has_facts)
        # Even if its upstream has since been taken from the agent.
        if call.visto_sends:
            raise ForAnUpstream(_AN_UPSTREAMS)
        return decide(call, request, began)


def call_for(run: Run, request: Request, digest: str, *, may_be_put_off: bool) -> Call:
    """Find the call of a locked run that a request stands for, or else make a new one."""
    call = _find(run, request.tool_call_id, digest)
    if call is None and not run.visto_plans and may_be_put_off:
        call = putting_off.taken_up_by(run, request.tool_call_id, digest)
    return call or new_call(run, request, digest)


def require_its_runner(run: Run, tool: str, *, by: Actor, lease: int | None = None) -> None:
    if not runs_its_tools(by, run) or (run.visto_plans and lease is None):
        raise Conflict("Only a live run of an external agent takes calls.")
    is_at_the_gateway = run.visto_runs_tools and not run.visto_plans
    if is_at_the_gateway or not run.agent.has_upstreams or not catalogue.is_an_upstreams(run.agent_id, tool):
        return
    if not run.visto_plans or tool not in programs.tools_of(run.agent):
        raise ForAnUpstream(_AN_UPSTREAMS)


def decide(call: Call, request: Request, began: int) -> Answer:
    """Take a locked call as far as it can go now. `began` is when the request came, in nanoseconds."""
    attempt = attempt_of(request)
    lifecycle.apply_deadline(call)
    if call.status in (NEW, CallStatus.APPROVED):
        changes = call.facts.changes
        found = judge(call, fetched=request.fetched, wanted=Wanted.FRESH)
        if call.status != NEW and found.violation and found.violation.lacks_a_fact:
            return put_off(call, found.violation)
        used = _facts_it_would_use_up(call, found, request)
        _admit(call, found, attempt, request, on_other_facts=call.facts.changes != changes)
        if call.status == CallStatus.RUNNING:
            fact_turns.use_up(used, call)
        spans.decided(call, began)
    return answer_for(call, attempt)


def _facts_it_would_use_up(call: Call, found: Verdict, request: Request) -> set[int]:
    if request.is_read_only:
        return set()
    keys = {each.key for each in found.facts if each.key is not None}
    for policy in call.run.agent.policies if found.observed else ():
        if policy.observes and policy.facts:
            keys |= LiveFacts(call, request.fetched, Wanted.FRESH).lock_unread(policy, found.facts)
    if keys and call.tool in ReadOnlyTools.of_run(call.run):
        return set()
    return keys


def judge(
    call: Call, *, would_wait: bool = True, fetched: Fetched | None = None, wanted: Wanted = Wanted.STORED
) -> Verdict:
    """Put a locked call to the current policy, and to what people have ruled out for its run."""
    masking.learn(call.run, arguments=[call.arguments_json])
    found = check(call, would_wait=would_wait, fetched=fetched, wanted=wanted)
    if found.facts and found.facts != call.facts.now:
        kept = (
            call.facts.followed_by(found.facts)
            if call.status != NEW
            else stored_facts.StoredFacts(found.facts)
        )
        call.facts_json = kept.dumps()
        if call.run.agent.redacted_names or call.run.redacted:
            masking.learn(call.run, results=[stored_facts.values_in(call.facts_json)])
    if not is_refusal(found.violation) and (rejected := final_rejections.of(call)):
        return Verdict(violation_of(call, Code.REJECTED, final_rejections.message(rejected.comment)))
    return found


def check(
    call: Call, *, would_wait: bool = True, fetched: Fetched | None = None, wanted: Wanted = Wanted.STORED
) -> Verdict:
    """Put a locked call to the current policies, as of its turn and without what it has reserved."""
    run, agent = call.run, call.run.agent
    call.policy_version_id, call.baseline_version_id = agent.policy.current_id, agent.baseline_id
    # What a model sent in place of arguments is no object, and is refused as such.
    arguments = call.arguments_json if call.hallucinated else call.arguments
    asked = Asked(call.tool, arguments, clock.now(), call.cost_usd, call.tokens)
    setting = Setting(
        agent=agent.name,
        input=run.input,
        labels=run.labels,
        requester_known=partial(votes.is_known, run.on_behalf_of),
        requester_named=bool(run.on_behalf_of.strip()),
        is_paused=agent.is_paused,
        is_closed=not call.may_start,
        on_behalf_of=run.on_behalf_of,
        proven=run.proven,
        external_id=run.external_id,
        read_only=ReadOnlyTools.of_run(run),
    )
    history, each_policy = StoredHistory(call, would_wait=would_wait), []
    for policy in agent.policies:
        kind_marks.keep_up(call, policy, setting.read_only)
        each_policy.append(Layer(policy, history, LiveFacts(call, fetched, wanted) if policy.facts else None))
    history.read_ahead(agent.policies, asked)
    return layers.judge(each_policy, asked, setting)


def violation_of(call: Call, code: Code, message: str, **more: Any) -> PolicyViolationError:
    """Refuse or hold a call for a reason that is not in the policy."""
    agent = call.run.agent
    more |= {"tool": call.tool, "arguments": call.arguments}
    more |= {"policy": agent.current_policy.name, "redact": agent.redacted_names}
    return PolicyViolationError(message, code=code, **more)


def entry_for(call: Call, violation: PolicyViolationError) -> dict[str, Any]:
    return {**_on_record(call, violation), **call.versions_on_record}


def attempt_of(request: Request) -> str:
    """Only a digest of the token is stored. With no token, no later request can be the same attempt."""
    return canonical.sha256(request.attempt or secrets.token_hex())


def takes_new_calls(run: Run) -> bool:
    """From its agent."""
    return runs_its_tools(run.agent.actor, run) and run.iterations < MAX_CALLS


def _on_record(call: Call, violation: PolicyViolationError) -> dict[str, Any]:
    """A pause has nothing to do with the arguments, so large ones are stored once: on the call."""
    if violation.code != Code.AGENT_PAUSED or len(call.arguments_json) <= _SHORT_ARGUMENTS:
        return violation.to_dict()
    without = copy(violation)
    without.arguments = {}
    return {**without.to_dict(), "arguments_omitted": True, "digest": call.public_digest}


def runs_its_tools(by: Actor, run: Run) -> bool:
    """Only whoever runs the tools writes a run's history."""
    return run.origin == Origin.LIVE and run.visto_runs_tools == (by == VISTO)


def _find(run: Run, tool_call_id: str, digest: str) -> Call | None:
    number = lookups.call_number(run.id, tool_call_id, digest)
    if number is None and not run.is_open:
        number = erased_calls.call_number(run.id, tool_call_id, digest)
    return None if number is None else run.calls.get(number=number)


def new_call(run: Run, request: Request, digest: str) -> Call:
    if run.iterations >= MAX_CALLS:
        raise Conflict(f"A run takes at most {MAX_CALLS:,} calls. Start a new run.")
    run.iterations += 1
    call = Call(
        run=run,
        live_agent_id=run.agent_id,
        created_at=clock.now(),
        number=run.iterations,
        tool_call_id=request.tool_call_id,
        tool=request.tool,
        arguments_json=canonical.dumps(request.arguments),
        digest=digest,
        asked_digest=digest,
        salt=masking.new_salt(run),
        reason=request.reason,
        hallucinated=request.malformed or None,
        asked_cost_usd=request.cost_usd,
        asked_tokens=request.tokens,
    )
    usage.charge(call, request.cost_usd, request.tokens)
    return call


def put_off(call: Call, lack: PolicyViolationError) -> Answer:
    """Answer for a locked call that cannot go yet, and stays approved."""
    if putting_off.put_off(call):
        data = {**entry_for(call, lack), "stays_approved": True}
        lifecycle.record(Action.POLICY_VIOLATION, call, by=call.run.agent.actor, data=data)
    return Answer(Instruction.DENY, call, f"{lack.message} It is still approved.", put_off=lack)


def _admit(call: Call, found: Verdict, attempt: str, request: Request, *, on_other_facts: bool) -> None:
    """Act on what the policy has `found` of a new call, or of an approved one that it has judged again."""
    agent = call.run.agent.actor
    violation, grant = _with_a_grant(call, found.violation, request)
    if request.objection and (objection := request.objection(call, violation)):
        violation, grant = objection, None
    if (
        call.status == NEW
        and call.visto_runs
        and not is_refusal(violation)
        and (equal := then_run.equal_call(call))
    ):
        why = f"The same call is {equal.status} in another run, as {equal.pk}. Visto runs that one."
        violation, grant = violation_of(call, Code.DUPLICATE, why), None
    violation = requester.unless_unreachable(call, violation, request.asking)
    if on_other_facts and call.was_held and violation and violation.is_hold:
        votes.drop(Approval.for_call(call))
        violation.message += " What it rests on has changed since it was approved."
    if violation and _needs_only_a_prompt(call, violation, request):
        _record_observed(call, found.observed)
        call.attempt, call.violation_json = (
            attempt,
            canonical.dumps({**violation.to_dict(), "prompted": True}),
        )
        data = {**entry_for(call, violation), "digest": call.public_digest}
        lifecycle.move_call(lifecycle.PROMPT, call, by=agent, data=data)
        return
    if violation and grant:
        _record_observed(call, found.observed)
        _allow_under(grant, call, attempt, violation)
        return
    if violation is None or _is_approved(call, violation, request.asking):
        _observe(call, found.observed)
        call.attempt, is_new = attempt, call.status == NEW
        lifecycle.move_call(lifecycle.ALLOW, call, by=agent, data={"digest": call.public_digest})
        # A call that was held has its entries, and one that is retried has had this one.
        if is_new and any(policy.audit_allowed for policy in call.run.agent.policies):
            _record_allowed(call)
        return
    if violation.code == Code.AGENT_PAUSED and call.status == NEW:
        _require_a_calm_pause(call, violation)
    call.violation_json, call.message = canonical.dumps(_on_record(call, violation)), violation.message
    if not violation.is_hold:
        lifecycle.move_call(lifecycle.DENY, call, by=agent, data=entry_for(call, violation))
        return
    # A call that is held again keeps its approval, and the votes on it.
    approval = Approval.for_call(call)
    if votes.were_cast_too_freely(approval, violation.demands):
        votes.drop(approval)
    approval.asking = request.asking
    approval.demands, approval.stale_at = violation.demands, violation.stale_at
    requester.note_who_is_left(approval)
    data = {**entry_for(call, violation), "approval": str(approval.id)}
    lifecycle.move_call(lifecycle.HOLD, call, by=agent, data=data)


def is_refusal(violation: PolicyViolationError | None) -> bool:
    return violation is not None and not violation.is_hold


def _with_a_grant(
    call: Call, violation: PolicyViolationError | None, request: Request
) -> tuple[PolicyViolationError | None, Grant | None]:
    """The hold, with the grant that lifts it. If none does, the violation as it came."""
    hold = violation
    limits_waiting = any(policy.max_pending is not None for policy in call.run.agent.policies)
    if hold and hold.code == Code.RATE_LIMIT and limits_waiting:
        # That limit is on calls that wait, and one under a grant would not.
        hold = judge(call, would_wait=False).violation
    grant = grants.answering(call, hold, request.destination) if hold and hold.is_hold else None
    return (hold, grant) if grant else (violation, None)


def _allow_under(grant: Grant, call: Call, attempt: str, hold: PolicyViolationError) -> None:
    if call.status == NEW:
        grants.count(grant, call, entry_for(call, hold))
    call.attempt, call.violation_json = attempt, canonical.dumps(hold.to_dict())
    lifecycle.move_call(lifecycle.ALLOW, call, by=call.run.agent.actor, data={"digest": call.public_digest})


def _record_allowed(call: Call) -> None:
    agent = call.run.agent
    data: dict[str, Any] = {"arguments": call.arguments, "digest": call.public_digest}
    data |= call.versions_on_record
    lifecycle.record(Action.CALL_ALLOWED, call, by=agent.actor, data=data)


def _require_a_calm_pause(call: Call, violation: PolicyViolationError) -> None:
    """Each refusal is stored, so an agent that ignores its pause could fill the disk."""
    calls, size = usage.refused_last_minute(call.run.agent, violation.message)
    if calls >= PAUSED_CALLS_A_MINUTE or size >= PAUSED_BYTES_A_MINUTE:
        raise TooMany(
            f"This agent has been paused, and has passed {PAUSED_CALLS_A_MINUTE} calls or "
            f"{PAUSED_BYTES_A_MINUTE // 10**6} MB in a minute since. Stop, and say so.",
            retry_after=60,
        )


def _needs_only_a_prompt(call: Call, violation: PolicyViolationError, request: Request) -> bool:
    """A runtime that prompts does so last, and whatever the requester may have said elsewhere."""
    if request.asking != Asking.PROMPT or not violation.requester_rules:
        return False
    return violation.asks_only_the_requester or _is_approved(call, violation, request.asking)


def _is_approved(call: Call, violation: PolicyViolationError, asking: str) -> bool:
    """Whether the votes meet what the policy demands now. They lift a hold, and never a refusal."""
    if not (violation.is_hold and call.was_held):
        return False
    approval = copy(Approval.for_call(call))
    if votes.were_cast_too_freely(approval, violation.demands):
        return False
    approval.asking = asking
    approval.demands = violation.demands
    if approval.awaits_requester:
        return False
    return approval.status == ApprovalStatus.APPROVED and not votes.missing(approval)


def _observe(call: Call, observed: Sequence[PolicyViolationError]) -> None:
    if news := _record_observed(call, observed):
        strictest = min(news, key=lambda each: each.is_hold)
        call.was_observed, call.violation_json = True, canonical.dumps(strictest.to_dict())


def _record_observed(call: Call, observed: Sequence[PolicyViolationError]) -> list[PolicyViolationError]:
    news = [each for each in observed if not _was_lifted(call, each)]
    for each in news:
        lifecycle.record(Action.POLICY_OBSERVED, call, by=call.run.agent.actor, data=entry_for(call, each))
    return news


def _was_lifted(call: Call, observed: PolicyViolationError) -> bool:
    """Say whether people have already answered a hold from the same policy, so that this one is no news."""
    if not (observed.is_hold and call.was_held):
        return False
    return (call.violation or {}).get("source", Source.POLICY) in (
        observed.source or Source.POLICY,
        Source.BOTH,
    )


def answer_for(call: Call, attempt: str | None = None) -> Answer:
    is_theirs = call.status == CallStatus.RUNNING and call.attempt == attempt and call.may_start
    if is_theirs and not call.run.agent.is_paused:
        return Answer(Instruction.ALLOW, call, call.message)
    if call.visto_sends and call.status == CallStatus.RUNNING:
        return Answer(Instruction.WAIT, call, "Visto is sending this call. Ask again for its outcome.")
    if call.visto_sends and call.status == CallStatus.UNKNOWN:
        return Answer(Instruction.IN_DOUBT, call, answers.UNKNOWN)
    if call.status in UNREPORTED:
        message = "An attempt was told to go and has not reported. Do not run it."
        return Answer(Instruction.IN_DOUBT, call, message)
    if call.status in REPORTED:
        return Answer(Instruction.DONE, call)
    if call.status == CallStatus.PENDING:
        message = f"{call.message} {then_run.NOTE}" if call.then_run else call.message
        return Answer(Instruction.WAIT, call, message, Approval.for_call(call))
    return Answer(Instruction.DENY, call, call.message)
