/** What the adapters share. */

import { randomUUID } from "node:crypto";
import { type Arguments, snapshot } from "./arguments.ts";
import { gives, type Validate } from "./edits.ts";
import { ApprovalPending, DidNotRun, InDoubt, ToolFailed, Unavailable, VistoError } from "./errors.ts";
import { isObject, own, spelled } from "./json.ts";
import { usersTexts } from "./messages.ts";
import type { Permit } from "./protocol.ts";
import { currentRun, openRun, type Run } from "./run.ts";

export interface AdapterOptions {
  /** US dollars for a million tokens in, and for a million out. Without them, only tokens are counted. */
  prices?: readonly [input: number, output: number] | undefined;
  /** Accept the tools that Visto cannot gate. They run unjudged and unrecorded. */
  allowUngated?: boolean | undefined;
}

export function refuseUngated(what: string, { allowUngated }: AdapterOptions): void {
  if (allowUngated !== true) {
    throw new TypeError(`Visto cannot gate ${what}. Pass allowUngated: true to accept that.`);
  }
}

// The settings of a model request that give the provider tools to run.
const PROVIDER_TOOLS = ["tools", "prompt", "mcpServers", "mcp_servers", "web_search_options"];

/** Refuses the settings of a model that bring in tools which no adapter sees. */
export function refuseProviderTools(settings: unknown, options: AdapterOptions): void {
  if (!isObject(settings)) return;
  for (const [name, value] of Object.entries(settings)) {
    if (name === "extraBody" || name === "extra_body") refuseProviderTools(value, options);
    const isEmpty = !value || (Array.isArray(value) && value.length === 0);
    if (PROVIDER_TOOLS.includes(name) && !isEmpty) refuseUngated(`the tools in the setting ${name}`, options);
  }
}

export function countUsage(tokensIn: number, tokensOut: number, { prices }: AdapterOptions): void {
  const cost = prices ? (tokensIn * prices[0] + tokensOut * prices[1]) / 1e6 : 0;
  currentRun().addUsage({ tokens: tokensIn + tokensOut, costUsd: cost.toFixed(9) });
}

export function hearUser(conversation: readonly unknown[]): void {
  openRun()?.messages.hear(usersTexts(conversation));
}

// An attempt lasts from the check before a pause to the start of the tool.
const attempts = new WeakMap<Run, Map<string, string>>();

/** Taken out while it is in use. Two resumes that both held it would both be told to go. */
function takeAttempt(run: Run, key: string): string {
  const kept = attempts.get(run)?.get(key);
  attempts.get(run)?.delete(key);
  return kept ?? randomUUID();
}

/** Only says whether to pause. `permitFor` asks again, because a framework can skip this. */
export async function mustPause(tool: string, callId: string, judge: () => Arguments): Promise<boolean> {
  const run = currentRun();
  if (run.wait === Infinity) return false;
  const key = spelled([tool, callId]);
  const attempt = takeAttempt(run, key);
  try {
    await run.ask(tool, judge(), { callId, attempt });
  } catch (error) {
    // With no answer, the server may have said go.
    if (!(error instanceof Unavailable)) return error instanceof ApprovalPending;
  }
  attempts.set(run, (attempts.get(run) ?? new Map()).set(key, attempt));
  return false;
}

export function permitFor(
  run: Run,
  tool: string,
  callId: string,
  shown: Arguments,
  signal: AbortSignal | undefined,
): Promise<Permit> {
  const attempt = takeAttempt(run, spelled([tool, callId]));
  // A run that pauses has already waited, in `mustPause`.
  return run.ask(tool, shown, { callId, attempt, signal, wait: run.wait === Infinity });
}

/**
 * `input` with the defaults of an `earlier` ask of the same call, and what the tool then gets.
 * A default that is new each time, such as an id, would otherwise make it a new call.
 */
export async function pinned(
  validate: Validate,
  input: unknown,
  earlier: readonly unknown[],
): Promise<{ input: unknown; shown: Arguments }> {
  const fresh = snapshot(await validate(structuredClone(input)));
  for (const wanted of earlier) {
    if (spelled(wanted) === spelled(fresh)) break;
    const completed = filled(input, fresh, wanted);
    const shown = await gives(validate, completed, wanted);
    if (shown) return { input: completed, shown };
  }
  return { input, shown: fresh };
}

/** `given`, with a value from `wanted` wherever validation supplied one in `fresh`. */
function filled(given: unknown, fresh: unknown, wanted: unknown): unknown {
  if (given === undefined || given === null) return fresh === undefined || fresh === null ? given : wanted;
  if (Array.isArray(given) && Array.isArray(fresh) && Array.isArray(wanted)) {
    return given.map((item, at) => filled(item, fresh[at], wanted[at]));
  }
  if (!isObject(given) || !isObject(fresh)) return given;
  const keys = Object.keys({ ...fresh, ...given });
  return Object.fromEntries(
    keys.map((key) => [key, filled(own(given, key), own(fresh, key), own(wanted, key))]),
  );
}

export function editNote(permit: Permit): string {
  return `${permit.message} ${spelled(permit.arguments)}`;
}

/** What a model reads in place of the tool's result. Any other error is not the model's to read. */
export function forModel(error: unknown): string {
  if (error instanceof ToolFailed || error instanceof InDoubt) return error.message;
  if (error instanceof VistoError || error instanceof DidNotRun || error instanceof TypeError)
    return `The tool did not run. ${error.message}`;
  throw error;
}
