import type { LanguageModel, LanguageModelUsage, ToolSet } from "ai";
import {
  type AdapterOptions,
  countUsage,
  hearUser,
  refuseProviderTools,
  refuseUngated,
} from "../adapting.ts";
import { textOf } from "../messages.ts";
import { currentRun } from "../run.ts";
import { noteGuarded } from "./sub-agents.ts";
import { gated } from "./tools.ts";

type Listener<Event> = (event: Event) => unknown;

interface Settings {
  tools?: ToolSet;
  toolApproval?: unknown;
  providerOptions?: Record<string, unknown>;
  prepareCall?: (call: unknown) => Settings | undefined | PromiseLike<Settings | undefined>;
  prepareStep?: Listener<{ experimental_steeringMessages?: unknown[] }>;
  onStart?: Listener<{ callId: string; messages?: unknown[] }>;
  experimental_onStart?: Settings["onStart"];
  onLanguageModelCallEnd?: Listener<{ usage: LanguageModelUsage; content?: unknown }>;
  experimental_onLanguageModelCallEnd?: Settings["onLanguageModelCallEnd"];
}

// Settings may be guarded twice, and a request must be counted once.
const counters = new WeakSet<object>();

/**
 * The settings of `generateText`, `streamText` or `ToolLoopAgent`, with each tool gated, the model's tokens
 * counted and the user's messages passed on.
 */
export function guard<S extends { model: LanguageModel }>(settings: S, options: AdapterOptions = {}): S {
  return guarded(settings as Settings, options) as S;
}

function guarded(settings: Settings, options: AdapterOptions): Settings {
  const { tools, prepareCall, prepareStep } = settings;
  // It takes the place of each tool's own needsApproval, which is how a held call pauses.
  if (settings.toolApproval)
    refuseUngated("with toolApproval set, since held calls would not pause", options);
  for (const each of Object.values(settings.providerOptions ?? {})) refuseProviderTools(each, options);
  const onStart = settings.onStart ?? settings.experimental_onStart;
  const onCallEnd = settings.onLanguageModelCallEnd ?? settings.experimental_onLanguageModelCallEnd;
  return {
    ...settings,
    ...(tools && {
      tools: Object.fromEntries(
        Object.entries(tools).map(([name, tool]) => [name, gated(name, tool, options)]),
      ),
    }),
    // It may bring other tools.
    ...(prepareCall && {
      prepareCall: async (call) => guarded((await prepareCall(call)) ?? (call as Settings), options),
    }),
    onStart: (event) => {
      noteGuarded(event.callId);
      hearUser(event.messages ?? []);
      return onStart?.(event);
    },
    prepareStep: (step) => {
      hearUser(step.experimental_steeringMessages ?? []);
      return prepareStep?.(step);
    },
    onLanguageModelCallEnd: onCallEnd && counters.has(onCallEnd) ? onCallEnd : counter(onCallEnd, options),
  };
}

function counter(next: Settings["onLanguageModelCallEnd"], options: AdapterOptions) {
  const count: typeof next = (event) => {
    countUsage(event.usage.inputTokens ?? 0, event.usage.outputTokens ?? 0, options);
    currentRun().messages.disown(textOf(event.content));
    return next?.(event);
  };
  counters.add(count);
  return count;
}
