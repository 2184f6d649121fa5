/** What a run's user is asked to confirm, and the callback that asks them. */

import type { Call } from "./errors.ts";
import { digest } from "./ids.ts";
import type { JsonObject } from "./json.ts";

/** Show `summary` to the user. `id` changes whenever an earlier answer would no longer stand. */
export interface Question {
  readonly id: string;
  readonly summary: string;
  readonly tool: string;
  readonly arguments: JsonObject;
  readonly expiresAt: string;
}

type Answer = boolean | null | undefined;

/** True confirms, false declines, and nothing says that the user has not answered. */
export type Confirm = (question: Question) => Answer | Promise<Answer>;

/** Reads it from the answer `wait`, if that is for the requester. */
export function questionOf(call: Call): Question | undefined {
  if (call.by !== "requester") return undefined;
  const expiresAt = call.approval?.expires_at ?? "";
  return {
    id: digest(JSON.stringify([call.approval?.id, call.digest, expiresAt])).slice(0, 32),
    summary: call.summary ?? "",
    tool: call.tool ?? "",
    arguments: call.arguments ?? {},
    expiresAt,
  };
}
