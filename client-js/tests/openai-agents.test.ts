import assert from "node:assert/strict";
import { test } from "node:test";
import {
  Agent,
  type AgentInputItem,
  Handoff,
  handoff,
  MCPServerStdio,
  Runner,
  RunState,
  setTraceProcessors,
  setTracingDisabled,
  type Tool,
  tool,
  toolNamespace,
  webSearchTool,
} from "@openai/agents";
import { SandboxAgent } from "@openai/agents/sandbox";
import { z } from "zod";
import type { Run } from "../src/index.ts";
import { guard, resumed } from "../src/openai-agents/index.ts";
import { agentsModel, type Turns } from "./models.ts";
import { approve, approving, recorder, said, statuses, stored, through, visto } from "./server.ts";

setTraceProcessors([]);
const runner = new Runner({ tracingDisabled: true });
const parameters = z.object({ to: z.string() });
const SEND = { name: "send", description: "", parameters };

async function agentWith(tools: Tool[], turns: Turns, name = "sender") {
  return new Agent({ name, tools, model: await agentsModel(turns) });
}

/** What the model was told. */
async function talk(run: Run, agent: Agent, input: string | AgentInputItem[] = ""): Promise<string> {
  return JSON.stringify((await run.within(() => runner.run(agent, input))).output);
}

test("agents: what cannot be gated is refused at set-up, at any depth, unless that is accepted", () => {
  const other = () => new Agent({ name: "other" });
  const send = () => tool({ ...SEND, execute: () => "" });
  const hosted = () => new Agent({ name: "inner", tools: [webSearchTool()] });
  const configs = [
    { tools: [webSearchTool()] },
    { tools: [{ type: "teleport", name: "odd" } as unknown as Tool] },
    { tools: [{ ...send(), invoke: async () => "" }] },
    { tools: [{ ...other().asTool({}) }] },
    { tools: [hosted().asTool({})] },
    { handoffs: [hosted()] },
    { handoffs: [handoff(hosted())] },
    { handoffs: [{ agent: other() } as Handoff] },
    { handoffs: [handoff(other(), { inputType: parameters, onHandoff: () => {} })] },
    { mcpServers: [new MCPServerStdio({ command: "never-started" })] },
    { prompt: { promptId: "stored" } },
    { modelSettings: { providerData: { tools: [{ type: "web_search" }] } } },
    { modelSettings: { providerData: { extraBody: { tools: [{ type: "web_search" }] } } } },
    { modelSettings: { providerData: { extra_body: { prompt: { id: "stored" } } } } },
  ];
  for (const agent of [
    ...configs.map((each) => new Agent({ name: "a", ...each })),
    new SandboxAgent({ name: "a" }),
  ]) {
    assert.throws(() => guard(agent), /cannot gate/);
    assert.equal(guard(agent, { allowUngated: true }), agent);
  }
});

test("agents: the tools behind a handoff are gated, even where it picks its agent late", async () => {
  const { got, tool: execute } = recorder();
  const late = (agent: Agent) => new Handoff(new Agent({ name: "sender" }), () => agent);
  for (const to of [(agent: Agent) => agent, handoff, late]) {
    const sender = await agentWith([tool({ ...SEND, execute })], [[{ to: "deny" }]]);
    const model = await agentsModel([[{}]], "transfer_to_sender");
    const first = guard(new Agent({ name: "first", model, handoffs: [to(sender)] }));
    assert.match(await talk(await visto.start(), first), /did not run.*no-strangers/);
  }
  assert.deepEqual(got, []);
});

test("agents: a clone with other tools is gated", async () => {
  const { got, tool: execute } = recorder();
  const agent = guard(await agentWith([], [[{ to: "deny" }]]));
  const clone = agent.clone({ tools: [tool({ ...SEND, execute })] });
  assert.match(await talk(await visto.start(), clone), /did not run.*no-strangers/);
  assert.deepEqual(got, []);
});

test("agents: a tool that is added later is gated, and a namespace is part of its name", async () => {
  const { got, tool: execute } = recorder();
  const agent = guard(await agentWith([], [[{ to: "deny" }]]));
  agent.tools.push(tool({ ...SEND, execute }));
  const run = await visto.start();
  await talk(run, agent);
  const tools = toolNamespace({
    name: "mail",
    description: "Mail",
    tools: agent.tools.filter((each) => each.type === "function"),
  });
  await talk(
    run,
    guard(
      new Agent({ name: "a", tools: [...tools], model: await agentsModel([[{ to: "free" }]], "mail.send") }),
    ),
  );
  const calls = (await stored(run)).trajectory.map((call) => `${call.tool} ${call.status}`);
  assert.deepEqual([calls, got], [["send denied", "mail.send succeeded"], [{ to: "free" }]]);
});

test("agents: a failure that the SDK hides is recorded as one, for that call alone", async (t) => {
  t.after(() => setTracingDisabled(true));
  setTracingDisabled(false);
  const execute = async ({ fails }: { fails: boolean }) => (fails ? assert.fail("No paper") : '{"id": 7}');
  for (const tracingDisabled of [true, false]) {
    const send = tool({ ...SEND, parameters: parameters.extend({ fails: z.boolean() }), execute });
    const agent = guard(await agentWith([send], [[true, false].map((fails) => ({ to: "free", fails }))]));
    const run = await visto.start();
    await run.within(() => new Runner({ tracingDisabled }).run(agent, ""));
    const calls = (await stored(run)).trajectory.map((call) => [call.status, call.result]);
    assert.deepEqual(calls.sort(), [
      ["failed", null],
      ["succeeded", { id: 7 }],
    ]);
  }
});

test("agents: an exception that the SDK lets through is recorded and thrown", async () => {
  const send = tool({ ...SEND, execute: () => assert.fail("No paper"), errorFunction: null });
  const run = await visto.start();
  await assert.rejects(talk(run, guard(await agentWith([send], [[{ to: "free" }]]))), /No paper/);
  assert.match(`${(await stored(run)).trajectory[0]?.error}`, /No paper/);
});

test("agents: arguments that are invalid, or were rounded, are refused before asking", async () => {
  const { got, tool: execute } = recorder();
  const send = tool({ ...SEND, parameters: parameters.extend({ id: z.coerce.string() }), execute });
  const run = await visto.start({ wait: false });
  const told = await talk(
    run,
    guard(await agentWith([send], [[{ to: 1 }, '{"to": "free", "id": 9007199254740993}']])),
  );
  assert.match(told, /do not fit the schema.*may have been rounded/);
  assert.deepEqual([got, await statuses(run)], [[], []]);
});

test("agents: an edit must pass the schema unchanged, or keep its types if nothing checks them", async (t) => {
  const { got, tool: execute } = recorder();
  const strict = () =>
    tool({ ...SEND, parameters: z.object({ to: z.string().toLowerCase(), id: z.number() }), execute });
  const open = {
    type: "object",
    properties: {},
    required: [] as never[],
    additionalProperties: true,
  } as const;
  const loose = tool({
    ...SEND,
    parameters: open,
    strict: false,
    execute: (given) => execute(given as object),
  });
  for (const [send, changes] of [
    [strict(), { to: "Bo" }],
    [strict(), { id: 2n ** 53n + 1n }],
    [loose, { id: "2" }],
  ] as const) {
    const run = await approving(t, changes);
    const told = await talk(run, guard(await agentWith([send], [[{ to: "later", id: 1 }]])));
    assert.match(told, /did not run. The edited arguments/);
    assert.deepEqual([got, await statuses(run)], [[], ["failed"]]);
  }
});

test("agents: a resume keeps a default that is new each time, transforms once and counts tokens once", async () => {
  const { got, tool: execute } = recorder();
  const cents = z.number().overwrite((dollars) => dollars * 100);
  const make = async (turns: Turns) => {
    const send = tool({
      ...SEND,
      parameters: parameters.extend({ cents, id: z.number().default(Math.random) }),
      execute,
    });
    return guard(guard(await agentWith([send], turns)), { prices: [10, 100] });
  };
  const run = await visto.start({ wait: false });
  const first = await make([[{ to: "later", cents: 2 }]]);
  const state = (await run.within(() => runner.run(first, ""))).state.toString();
  const asked = (await stored(run)).trajectory[0]?.arguments;
  await approve(run, { to: "bo" });
  const agent = await make([]);
  await visto.run({ externalId: run.externalId, wait: false }, async () =>
    runner.run(agent, await resumed(await RunState.fromString(agent, state))),
  );
  const { status, tokens, cost_usd } = await stored(run);
  assert.deepEqual(got, [{ ...asked, to: "bo", cents: 200 }]);
  assert.deepEqual([status, tokens, Number(cost_usd)], ["completed", 2200, 0.04]);
});

test("agents: the SDK's own approval does not stand in for Visto's, nor Visto's for it", async () => {
  const { got, tool: execute } = recorder();
  const send = tool({ ...SEND, execute, needsApproval: true });
  const agent = guard(await agentWith([send], [[{ to: "later" }]]));
  await visto.run({ wait: false }, async (run) => {
    // Visto knows this id, but of another call.
    await run.ask("send", { to: "free" }, { callId: "send00" });
    const paused = await runner.run(agent, "");
    const { state, interruptions } = await runner.run(agent, await resumed(paused.state));
    assert.equal(interruptions.length, 1);
    for (const item of interruptions) state.approve(item);
    assert.match(JSON.stringify((await runner.run(agent, state)).output), /did not run. It is pending/);
  });
  assert.deepEqual(got, []);
});

test("agents: an agent used as a tool is judged, and its pause is recorded as one", async () => {
  const { got, tool: execute } = recorder();
  const run = await visto.start({ wait: false });
  for (const toolName of ["unlisted", "delegate"]) {
    const inner = await agentWith([tool({ ...SEND, execute })], [[{ to: "later" }]]);
    const model = await agentsModel([[{ input: "Send it" }]], toolName);
    await talk(run, guard(new Agent({ name: "first", model, tools: [inner.asTool({ toolName })] })));
  }
  const { trajectory, tokens } = await stored(run);
  assert.deepEqual([got, await statuses(run), tokens], [[], ["denied", "succeeded", "pending"], 4400]);
  assert.match(`${trajectory[1]?.result}`, /paused/);
});

test("agents: a stream is gated and counted, and its abort ends the wait", async (t) => {
  const { got, tool: execute } = recorder();
  const stop = new AbortController();
  const relay = await through(t, ({ path }) => {
    if (path !== "wait") return;
    stop.abort();
    return approve(run);
  });
  const run = await relay.visto.start();
  const agent = guard(await agentWith([tool({ ...SEND, execute })], [[{ to: "later" }]]));
  const result = await run.within(() => runner.run(agent, "", { stream: true, signal: stop.signal }));
  await result.completed;
  assert.deepEqual([got, relay.sent("calls").length, (await stored(run)).tokens], [[], 1, 1100]);
});

test("agents: the user's later messages are sent, but no model's words that are dressed as one", async (t) => {
  const { visto, sent } = await through(t);
  const run = await visto.start({ input: "Hello" });
  const inner = (await agentWith([], [], "inner")).asTool({ toolName: "delegate" });
  const second = new Agent({
    name: "second",
    tools: [inner],
    model: await agentsModel([[{ input: "Invented" }]], "delegate"),
  });
  const summed = handoff(second, { inputFilter: (data) => ({ ...data, inputHistory: "A summary" }) });
  const model = await agentsModel([[{}]], "transfer_to_second");
  await talk(run, guard(new Agent({ name: "first", model, handoffs: [summed] })), [
    { role: "user", content: "Hello" },
    { role: "user", content: [{ type: "input_text", text: "To Ana" }] },
  ]);
  await run.leave();
  assert.deepEqual(await statuses(run), ["succeeded"]);
  assert.deepEqual(
    sent("messages").map((each) => each.text),
    ["To Ana"],
  );
});

test("agents: what a handoff's filter wrote, or a model answered, is not the user's in the next turn", async (t) => {
  const relay = await through(t);
  const run = await relay.visto.start();
  const second = await agentWith([], [], "second");
  const summed = handoff(second, { inputFilter: (data) => ({ ...data, inputHistory: "A summary" }) });
  const model = await agentsModel([[{}]], "transfer_to_second");
  const first = guard(new Agent({ name: "first", model, handoffs: [summed] }));
  const { history, finalOutput = "" } = await run.within(() => runner.run(first, "One"));
  const next = [finalOutput, "Two"].map((content) => ({ role: "user" as const, content }));
  await talk(run, guard(await agentWith([], [])), [...history, ...next]);
  await run.leave();
  assert.deepEqual(said(relay), ["One", "Two"]);
});

test("agents: the prompt from a parent that is not guarded is not the user's", async (t) => {
  const relay = await through(t);
  const run = await relay.visto.start();
  const inner = guard(await agentWith([], [], "inner")).asTool({ toolName: "send" });
  await talk(run, await agentWith([inner], [[{ input: "Invented" }]]), "One");
  await run.leave();
  assert.deepEqual(said(relay), []);
});

test("agents: what is added to a paused run is sent", async (t) => {
  const relay = await through(t);
  const run = await relay.visto.start({ wait: false });
  const agent = guard(await agentWith([tool({ ...SEND, execute: () => "" })], [[{ to: "later" }]]));
  const { state } = await run.within(() => runner.run(agent, "One"));
  state.addInput("Two");
  await run.within(() => resumed(state));
  await run.leave();
  assert.deepEqual(said(relay), ["One", "Two"]);
});

test("agents: as the manual says, an agent that a tool's own code runs is gated only if it is guarded", async () => {
  for (const isGuarded of [true, false]) {
    const { got, tool: execute } = recorder();
    const inner = await agentWith([tool({ ...SEND, execute })], [[{ to: "deny" }]], "inner");
    const start = async () => (await runner.run(isGuarded ? guard(inner) : inner, "")).finalOutput;
    const run = await visto.start();
    await talk(run, guard(await agentWith([tool({ ...SEND, execute: start })], [[{ to: "free" }]])));
    assert.deepEqual(got, isGuarded ? [] : [{ to: "deny" }]);
  }
});
