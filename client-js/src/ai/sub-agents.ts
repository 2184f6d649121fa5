/** An agent that a gated tool starts must be guarded too, or its tools do not run. */

import { AsyncLocalStorage } from "node:async_hooks";
import { registerTelemetry } from "ai";
import type { AdapterOptions } from "../adapting.ts";

// Inside a gated tool: the SDK's ids of the guarded agents that it has started.
const guardedHere = new AsyncLocalStorage<Set<string> | undefined>();
let isRegistered = false;

export function watchingSubAgents<T>({ allowUngated }: AdapterOptions, work: () => T): T {
  if (!isRegistered) register();
  return guardedHere.run(allowUngated === true ? undefined : new Set(), work);
}

export function noteGuarded(callId: string): void {
  guardedHere.getStore()?.add(callId);
}

/** Telemetry is the SDK's only hook for an agent that one was not handed. */
function register(): void {
  isRegistered = true;
  registerTelemetry({
    executeTool({ callId, toolCall, execute }) {
      const guarded = guardedHere.getStore();
      if (!guarded || guarded.has(callId)) return execute();
      throw new TypeError(
        `A sub-agent would use ${toolCall?.toolName} without asking Visto, so the tool did not run. ` +
          "Guard its settings, or pass allowUngated: true for the agent that starts it.",
      );
    },
  });
}
