/** One tool of the AI SDK, behind the gate. */

import { types } from "node:util";
import type { Tool, ToolExecutionOptions, ToolResultPart, ToolSet } from "ai";
import { type AdapterOptions, editNote, forModel, mustPause, permitFor, refuseUngated } from "../adapting.ts";
import type { Arguments } from "../arguments.ts";
import { approvedArguments, asTool, carryOut } from "../carrying.ts";
import { VistoError } from "../errors.ts";
import { stringify } from "../json.ts";
import type { Permit } from "../protocol.ts";
import { currentRun } from "../run.ts";
import { callIdOf, rememberingSchema, shownOf, validatorOf, written } from "./calls.ts";
import { watchingSubAgents } from "./sub-agents.ts";

type Options = ToolExecutionOptions<unknown>;
type Output = ToolResultPart["output"];

// By the gate's `execute`, which survives a copy of the tool.
const originals = new WeakMap<object, Tool>();

export function isGated(tool: Tool | undefined): tool is Tool {
  return tool?.execute !== undefined && originals.has(tool.execute);
}

export function gated(name: string, tool: Tool, options: AdapterOptions): ToolSet[string] {
  const obstacle = obstacleIn(tool);
  if (obstacle) {
    refuseUngated(`the tool ${name}, ${obstacle}`, options);
    return tool;
  }
  // A tool that is gated already may have been renamed, so it is gated afresh.
  const original = isGated(tool) ? ungated(tool) : tool;
  const inputSchema = rememberingSchema(original);
  const result = { ...original, inputSchema, ...gate(name, original, options) } as Tool;
  originals.set(result.execute as object, original);
  return result;
}

function ungated(tool: Tool): Tool {
  const { execute, needsApproval, toModelOutput } = originals.get(tool.execute as object) as Tool;
  return { ...tool, execute, needsApproval, toModelOutput } as Tool;
}

function obstacleIn(tool: Tool): string | undefined {
  if (![undefined, "function", "dynamic", "provider"].includes(tool.type))
    return "whose kind it does not know";
  if (tool.type === "provider" && tool.isProviderExecuted !== false) return "which the provider runs";
  if (typeof tool.execute !== "function") return "which has no execute";
  // The SDK swaps these for functions of its own at each step.
  if ("experimental_toolCaller" in tool || Symbol.for("vercel.ai.toolSearch") in tool) {
    return "which the SDK runs itself";
  }
  return undefined;
}

function gate(name: string, tool: Tool, terms: AdapterOptions) {
  const validate = validatorOf(tool);
  const edits = new WeakMap<object, Permit>();
  const execute = (approved: Arguments, options: Options) => tool.execute?.(approved, options);

  async function admit(input: object, { toolCallId, messages, abortSignal }: Options) {
    const run = currentRun();
    try {
      const judged = { shown: shownOf(input), input: written.get(input), validate, signal: abortSignal };
      const permit = await permitFor(run, name, callIdOf(toolCallId, messages), judged.shown, abortSignal);
      if (permit.edited) edits.set(input, permit);
      return { run, judged, permit };
    } catch (error) {
      throw new VistoError(forModel(error), { cause: error });
    }
  }

  async function once(input: object, options: Options) {
    const { run, judged, permit } = await admit(input, options);
    if (permit.done) return permit.result;
    return carryOut(run, permit, judged, (approved) =>
      watchingSubAgents(terms, () => lastOf(execute(approved, options))),
    );
  }

  async function* streaming(input: object, options: Options): AsyncGenerator {
    const { run, judged, permit } = await admit(input, options);
    if (permit.done) return yield permit.result;
    let result: unknown;
    let started = false;
    try {
      const approved = await approvedArguments(run, permit, judged);
      started = true;
      const steps = execute(approved, options) as AsyncGenerator;
      // A generator runs in the context of whoever asks for its next value.
      const next = () => asTool(run, permit, async () => watchingSubAgents(terms, () => steps.next()));
      for await (result of { [Symbol.asyncIterator]: () => ({ next }) }) yield result;
    } catch (error) {
      await run.report(permit, { error, started });
      throw error;
    }
    await run.report(permit, { result });
  }

  return {
    execute: types.isGeneratorFunction(tool.execute) ? streaming : once,
    async needsApproval(input: object, options: Options) {
      const own = tool.needsApproval;
      if (typeof own === "function" ? await own(input, options) : own) return true;
      return mustPause(name, callIdOf(options.toolCallId, options.messages), () => shownOf(input));
    },
    async toModelOutput(call: { toolCallId: string; input: object; output: unknown }) {
      const permit = edits.get(call.input);
      const input = permit?.arguments ?? call.input;
      const output = (await tool.toModelOutput?.({ ...call, input })) ?? plain(call.output);
      return permit ? noted(output, editNote(permit)) : output;
    },
  };
}

/** A plain function may return a stream too, and has not done its work until that ends. */
async function lastOf(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}

function plain(output: unknown): Output {
  if (typeof output === "string") return { type: "text", value: output };
  // The SDK's messages cannot hold a bigint, and a number would round it.
  const text = JSON.stringify(output, (_key, item) => (typeof item === "bigint" ? String(item) : item));
  return { type: "json", value: JSON.parse(text ?? "null") };
}

function noted(output: Output, note: string): Output {
  if (output.type === "content") return { ...output, value: [{ type: "text", text: note }, ...output.value] };
  if (output.type === "execution-denied") return output;
  const text = typeof output.value === "string" ? output.value : stringify(output.value);
  return { type: output.type.startsWith("error") ? "error-text" : "text", value: `${note}\n${text}` };
}
