/** What follows a permit: run the tool once with what was approved, and report. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { Arguments } from "./arguments.ts";
import { applyEdit, type Judged } from "./edits.ts";
import type { Permit } from "./protocol.ts";
import type { Run } from "./run.ts";

/** The permits of the tools that are running here, outermost first. */
const toolOf = new AsyncLocalStorage<Permit[]>();
const withModels = new WeakSet<Permit>();

/** Marks each tool that is running here as one whose result may be a model's words. */
export function noteAModel(): void {
  for (const permit of toolOf.getStore() ?? []) withModels.add(permit);
}

export function askedAModel(permit: Permit): boolean {
  return withModels.has(permit);
}

/** An agent that a tool starts has its prompt from a model, whatever role the prompt is given. */
export function isDelegated(): boolean {
  return toolOf.getStore() !== undefined;
}

export function asTool<T>(run: Run, permit: Permit, work: () => T): T {
  return run.within(() => toolOf.run([...(toolOf.getStore() ?? []), permit], work));
}

/** The last step before the tool starts, so it is also the last chance to call it off. */
export async function approvedArguments(
  run: Run,
  permit: Permit,
  judged: Judged & { signal?: AbortSignal | undefined },
): Promise<Arguments> {
  const approved = permit.edited ? await applyEdit(judged, permit.arguments) : judged.shown;
  run.signal?.throwIfAborted();
  judged.signal?.throwIfAborted();
  return approved;
}

export async function carryOut<T>(
  run: Run,
  permit: Permit,
  judged: Judged,
  tool: (approved: Arguments) => T,
): Promise<Awaited<T>> {
  let result: Awaited<T>;
  let started = false;
  try {
    const approved = await approvedArguments(run, permit, judged);
    started = true;
    result = await asTool(run, permit, () => tool(approved));
  } catch (error) {
    await run.report(permit, { error, started });
    throw error;
  }
  await run.report(permit, { result });
  return result;
}
