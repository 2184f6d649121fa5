/** Asking about one call, and reading the decision. */

import type { Arguments } from "./arguments.ts";
import {
  ApprovalPending,
  type Call,
  InDoubt,
  PolicyViolationError,
  ToolFailed,
  Unavailable,
  VistoError,
} from "./errors.ts";
import { isObject, type Json, type JsonObject, same } from "./json.ts";
import { type Confirm, questionOf } from "./questions.ts";
import { seconds, type Transport } from "./transport.ts";

const LONGEST_POLL = 25;

/** Run the tool now with `arguments` and report, unless it is `done`: then `result` has its result. */
export interface Permit {
  readonly callId: string;
  readonly arguments: JsonObject;
  readonly edited: boolean;
  readonly message: string;
  readonly done: boolean;
  readonly result: Json;
}

interface Asked {
  tool_call_id: string;
  tool: string;
  arguments: Arguments;
  attempt: string;
  cost_usd: string | undefined;
  asking: "relay" | "page";
}

/** Ask, and ask again, until told to go or to stop, or until `wait` seconds have passed. */
export async function ask(
  transport: Transport,
  runId: string,
  asked: Asked,
  wait: number,
  signal: AbortSignal | undefined,
  confirm: Confirm | undefined,
): Promise<Permit> {
  const until = seconds() + wait;
  let put: string | undefined;
  for (;;) {
    const call = await transport.send<Call>(`runs/${runId}/calls`, asked, { signal });
    if (call.decision !== "wait" || !call.id) return outcome(call, asked);
    if (call.status === "running") {
      // Visto is sending it. `wait` is about people, and this ends by the upstream's time-out.
      const options = { signal, takes: LONGEST_POLL };
      await transport.send(`calls/${call.id}/wait?timeout=${LONGEST_POLL}`, undefined, options);
      continue;
    }
    const question = questionOf(call);
    if (confirm && question && question.id !== put) {
      put = question.id;
      if (await relay(transport, call, await confirm(question), signal)) continue;
    }
    const takes = Math.min(until - seconds(), LONGEST_POLL);
    if (takes <= 0) throw new ApprovalPending(call);
    await transport.send(`calls/${call.id}/wait?timeout=${takes.toFixed(3)}`, undefined, { signal, takes });
  }
}

/** Passes on the user's answer to a call that waits, and says whether there was one. */
export async function relay(
  transport: Transport,
  call: Call,
  answer: unknown,
  signal: AbortSignal | undefined,
): Promise<boolean> {
  if (answer === undefined || answer === null) return false;
  // The text "no" would be true.
  if (typeof answer !== "boolean") throw new TypeError("confirm must return true, false or nothing.");
  const path = `approvals/${call.approval?.id}/${answer ? "confirm" : "decline"}`;
  try {
    await transport.send(path, { digest: call.digest }, { signal });
  } catch (error) {
    // The call has changed or ended meanwhile, as asking again will show.
    if (!(error instanceof VistoError && error.httpStatus === 409)) throw error;
  }
  return true;
}

function outcome(call: Call, asked: Asked): Permit {
  const message = call.message ?? "";
  const done = call.decision === "done";
  if (call.decision === "deny") throw new PolicyViolationError(message, call);
  if (call.decision === "in_doubt") throw new InDoubt(message);
  if (done && call.status === "failed") throw new ToolFailed(call.error ?? "");
  if (!(done || call.decision === "allow") || !call.id || !isObject(call.arguments)) {
    throw new Unavailable("The answer has no decision that this client knows.");
  }
  const edited = call.edited === true;
  if (!done && !edited && !same(call.arguments, asked.arguments)) {
    throw new Unavailable("The answer is about other arguments than were asked.");
  }
  return { callId: call.id, arguments: call.arguments, edited, message, done, result: call.result ?? null };
}
