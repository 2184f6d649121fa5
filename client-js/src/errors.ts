import type { Json, JsonObject } from "./json.ts";
import { type Question, questionOf } from "./questions.ts";

/** A call, as the server describes it. */
export interface Call {
  id?: string;
  run?: string;
  tool?: string;
  tool_call_id?: string;
  status?: string;
  decision?: string;
  digest?: string;
  by?: string | null;
  summary?: string | null;
  message?: string | null;
  arguments?: JsonObject;
  asked_arguments?: JsonObject | null;
  edited?: boolean;
  result?: Json;
  error?: string | null;
  approval?: { id?: string; url?: string; expires_at?: string } | null;
  violation?: {
    code?: string;
    arguments?: JsonObject;
    policy?: string;
    rule?: string | null;
    limit?: string | number | null;
    observed?: string | number | null;
  } | null;
}

/** A tool throws this to say that it did nothing. After any other error, it may have acted. */
export class DidNotRun extends Error {
  override name = "DidNotRun";
  #isSpent = false;

  /** @internal Says whether this is its first report. It may rise on through an outer tool, which did act. */
  spend(): boolean {
    const wasSpent = this.#isSpent;
    this.#isSpent = true;
    return !wasSpent;
  }
}

/** The tool was not run by this attempt. */
export class VistoError extends Error {
  /** @internal Of an answer that refused the request, whoever gave it. */
  declare httpStatus?: number;
  override name = "VistoError";
}

export class NotInRun extends VistoError {
  override name = "NotInRun";
}

/** The server gave no usable answer, however often it was asked. */
export class Unavailable extends VistoError {
  override name = "Unavailable";
}

/** Another attempt was told to go and has not reported. A person settles it. */
export class InDoubt extends VistoError {
  override name = "InDoubt";
}

/** This call ran earlier, and this is the error that it reported. */
export class ToolFailed extends VistoError {
  override name = "ToolFailed";
}

/** A refusal. Where no rule caused it, `code` is the call's status: rejected, expired or cancelled. */
export class PolicyViolationError extends VistoError {
  override name = "PolicyViolationError";
  readonly status: string | undefined;
  readonly code: string | undefined;
  readonly tool: string | undefined;
  readonly arguments: JsonObject;
  readonly policy: string | undefined;
  readonly rule: string | undefined;
  readonly limit: string | number | undefined;
  readonly observed: string | number | undefined;

  constructor(message: string, call: Call = {}) {
    super(message);
    this.status = call.status;
    this.code = call.violation?.code ?? call.status;
    this.tool = call.tool;
    this.arguments = call.violation?.arguments ?? call.arguments ?? {};
    this.policy = call.violation?.policy;
    this.rule = call.violation?.rule ?? undefined;
    this.limit = call.violation?.limit ?? undefined;
    this.observed = call.violation?.observed ?? undefined;
  }
}

/** Nobody has decided yet. The run stays open: make the same call in it later. */
export class ApprovalPending extends VistoError {
  override name = "ApprovalPending";
  readonly runId: string | undefined;
  readonly tool: string | undefined;
  readonly approvalId: string | undefined;
  readonly url: string | undefined;
  readonly expiresAt: string | undefined;
  /** Set if it is the run's user who must answer. */
  readonly question: Question | undefined;

  constructor(call: Call = {}) {
    const where = call.approval?.url ? ` at ${call.approval.url}` : "";
    const what = call.by === "requester" ? "the user's confirmation" : `a person's approval${where}`;
    super(`It is pending ${what}. Make the same call again later.`);
    this.runId = call.run;
    this.tool = call.tool;
    this.approvalId = call.approval?.id;
    this.url = call.approval?.url;
    this.expiresAt = call.approval?.expires_at;
    this.question = questionOf(call);
  }
}
