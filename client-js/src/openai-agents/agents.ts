/** An agent, and every agent that it can reach. */

import { Agent, Handoff, type RunContext, type Usage } from "@openai/agents";
import {
  type AdapterOptions,
  countUsage,
  hearUser,
  refuseProviderTools,
  refuseUngated,
} from "../adapting.ts";
import { usersTexts } from "../messages.ts";
import { openRun } from "../run.ts";
import { type AnyAgent, agentsUnder } from "./internals.ts";
import { gate, isAgentTool } from "./tools.ts";

const guarded = new WeakMap<AnyAgent, AdapterOptions>();
const checked = new WeakMap<object, unknown>();
const prices = new WeakMap<Usage, AdapterOptions>();
// The user messages that each of the SDK's runs was first seen with.
const beganWith = new WeakMap<RunContext, Set<string>>();

/** Gate the function tools of this agent, and of those that it hands off to or uses as tools, in place. */
// biome-ignore lint/suspicious/noExplicitAny: an agent's type is invariant in both parameters
export function guard<A extends Agent<any, any>>(agent: A, options: AdapterOptions = {}): A {
  for (const each of agentsUnder(agent)) {
    // An agent that was guarded by itself keeps its own terms.
    const own = each === agent ? { ...guarded.get(each), ...options } : { ...options, ...guarded.get(each) };
    check(each, own);
    if (!guarded.has(each)) watch(each);
    guarded.set(each, own);
  }
  return agent;
}

function check(agent: AnyAgent, options: AdapterOptions): void {
  const refuse = (what: string) => refuseUngated(`${what} of the agent ${agent.name}`, options);
  if (agent.mcpServers.length > 0) refuse("the MCP servers");
  if ("capabilities" in agent) refuse("the sandbox");
  if (agent.prompt && !agent.hasExplicitToolConfig()) refuse("the tools in the stored prompt");
  refuseProviderTools(agent.modelSettings.providerData, options);
  for (const tool of agent.tools) {
    if (tool.type !== "function") refuse(`the ${tool.type} ${tool.name}`);
    else if (checked.get(tool) !== tool.invoke) {
      if (isAgentTool(tool) && agentsUnder(new Agent({ name: "probe", tools: [tool] })).length < 2) {
        refuse(`the agent behind the copied tool ${tool.name}`);
      }
      if (gate(tool)) checked.set(tool, tool.invoke);
      else refuse(`the tool ${tool.name}, which tool() did not make,`);
    }
  }
  for (const handoff of agent.handoffs) {
    if (handoff instanceof Agent) continue;
    if (!(handoff instanceof Handoff)) refuse("an unknown kind of handoff");
    // Its onHandoff runs with what the model wrote, and the SDK has no way to refuse it and go on.
    else if (Object.keys(handoff.inputJsonSchema.properties ?? {}).length > 0) {
      refuse(`the input of the handoff ${handoff.toolName}`);
    }
  }
}

function watch(agent: AnyAgent): void {
  const getAllTools = agent.getAllTools.bind(agent);
  const plainClone = agent.clone.bind(agent);
  // The SDK calls this before each model request.
  agent.getAllTools = async (context, ...rest) => {
    // Tools and handoffs may have been added since.
    guard(agent);
    count(context.usage, guarded.get(agent) ?? {});
    return getAllTools(context, ...rest);
  };
  // A clone is a new agent, which may have other tools.
  const clone: AnyAgent["clone"] = (config) => guard(plainClone(config), guarded.get(agent));
  Object.defineProperty(agent, "clone", { value: clone });
  agent.on("agent_start", (context, _agent, input) => hear(context, input ?? []));
  agent.on("agent_end", (_context, output) => openRun()?.messages.disown(output));
  agent.on("agent_handoff", (_context, next) => {
    // A handoff may choose its agent as it runs.
    guard(next, { ...guarded.get(agent), ...guarded.get(next) });
  });
}

/** Only the first agent has the program's own input: a handoff's filter may put a model's words in it. */
function hear(context: RunContext, input: readonly unknown[]): void {
  const before = beganWith.get(context);
  if (before) {
    // It will be in the history of the next turn.
    for (const text of usersTexts(input)) if (!before.has(text)) openRun()?.messages.disown(text);
    return;
  }
  beganWith.set(context, new Set(usersTexts(input)));
  // The count survives a pause, and is shared with a parent that is not guarded.
  if (context.usage.requests === 0) hearUser(input);
}

/** The SDK has no event for a model's answer, but adds each one to the run's usage. */
function count(usage: Usage, options: AdapterOptions): void {
  if (!prices.has(usage)) {
    const add = usage.add.bind(usage);
    const value: typeof add = (more) => {
      add(more);
      countUsage(more.inputTokens ?? 0, more.outputTokens ?? 0, prices.get(usage) ?? {});
    };
    Object.defineProperty(usage, "add", { value });
  }
  prices.set(usage, options);
}
