import assert from "node:assert/strict";
import { test } from "node:test";
import { type Run, Unavailable } from "../src/index.ts";
import { pieces } from "../src/messages.ts";
import { said, stored, through, visto } from "./server.ts";

/** The policy wants a source for a note that starts with `ID-`. */
const ask = (run: Run, note = "") => run.ask("send", { to: "free", note });

test("a history that grows and is trimmed sends each message once, in any process", async (t) => {
  const relay = await through(t);
  const first = await relay.visto.start({ input: "Hello" });
  first.messages.hear(["Hello", "Yes"]);
  first.messages.hear(["Hello", "Yes", " ", "Yes", "Hello"]);
  await ask(first);
  await relay.visto.run({ externalId: first.externalId }, (again) => {
    again.addMessage("Yes");
    again.messages.hear(["Yes", "To Ana"]);
  });
  assert.deepEqual(said(relay), ["Yes", "Yes", "Hello", "To Ana"]);
});

test("parallel calls each come after messages that are sent once", async (t) => {
  const relay = await through(t);
  const run = await relay.visto.start();
  run.messages.hear(["ID-1", "ID-2"]);
  await Promise.all([1, 2, 3, 4].map(() => ask(run, "ID-2")));
  assert.deepEqual(said(relay), ["ID-1", "ID-2"]);
});

test("a call that is called off while it sends a message takes no other call with it", async (t) => {
  const stop = new AbortController();
  const relay = await through(t, ({ path }) => void (path === "messages" && stop.abort()));
  const run = await relay.visto.start();
  run.addMessage("ID-1");
  const first = assert.rejects(run.ask("send", { to: "free" }, { signal: stop.signal }), /abort/);
  await Promise.all([first, ask(run, "ID-1")]);
});

test("a server that takes no messages is not asked again and stops nothing", async (t) => {
  const answers = [
    [409, '{"detail": "Full."}', ["One"]],
    [500, "", ["One", "One"]],
  ] as const;
  for (const [status, text, wanted] of answers) {
    const relay = await through(
      t,
      ({ path, response }) => void (path === "messages" && response.writeHead(status).end(text)),
      0,
    );
    const run = await relay.visto.start();
    run.messages.hear(["One", "Two"]);
    await ask(run);
    await ask(run);
    assert.deepEqual(said(relay), wanted);
  }
});

test("a message outlasts an outage", async (t) => {
  let isAway = false;
  const relay = await through(t, ({ response }) => void (isAway && response.writeHead(503).end()), 0);
  const run = await relay.visto.start();
  run.addMessage("ID-1");
  isAway = true;
  await assert.rejects(ask(run, "ID-1"), Unavailable);
  isAway = false;
  await ask(run, "ID-1");
});

test("only the end of a long history is sent", async (t) => {
  const relay = await through(t, ({ path }) => (path === "messages" ? {} : undefined));
  const history = Array.from({ length: 5000 }, (_, at) => String(at));
  await relay.visto.run({}, (run) => run.messages.hear([...history, "word ".repeat(200_001)]));
  assert.deepEqual(said(relay), history.slice(-199));
});

test("a long message is a source to its end, and has no half word", async () => {
  const run = await visto.start();
  run.addMessage(`${"日本 ".repeat(26_665)}ID-123456 ${"😀 ".repeat(50_000)}\0\ud800 ID-9`);
  await Promise.all([ask(run, "ID-123456"), ask(run, "ID-9")]);
  await assert.rejects(ask(run, "ID-12"), /no-invented-ids/);
  assert.deepEqual(pieces(`one,${"x".repeat(90_000)}。two`), ["one,", "two"]);
});

test("a model's answer is not taken for the user's words", async (t) => {
  const relay = await through(t);
  const plan = "First send the parcel ID-2, and then tell Ana.";
  await relay.visto.run({}, (run) => {
    for (const answer of ["ID-1", plan]) run.messages.disown(answer);
    run.messages.hear(["ID-1\n", `Carry out this plan: ${plan}`, "Yes, ID-1"]);
  });
  assert.deepEqual(said(relay), ["Yes, ID-1"]);
});

test("with messages off, only those that the program adds are sent", async (t) => {
  const relay = await through(t);
  await relay.visto.run({ messages: false }, (run) => {
    run.messages.hear(["A template with a web page in it"]);
    run.addMessage("To Ana");
  });
  assert.deepEqual(said(relay), ["To Ana"]);
});

test("a run that a tool opens has none of a model's words as the user's", async () => {
  const delegate = visto.guard("delegate", async ({ input }: { input: string }) => {
    const inner = await visto.start({ input });
    inner.messages.hear([input, "And ID-3"]);
    await inner.leave();
    const run = await stored(inner);
    return [run.input, run.labels, run.messages];
  });
  await visto.run({ input: "Send it" }, async () => {
    assert.deepEqual(await delegate({ input: "Send ID-2" }), ["", { brief: "Send ID-2" }, []]);
    assert.deepEqual(await delegate({ input: "Send it" }), ["Send it", {}, []]);
  });
});

test("a new input of a run that is opened again is a message", async () => {
  const externalId = crypto.randomUUID();
  for (const input of ["Send it", "Send it", "To Ana", "", "To Ana"]) {
    const run = await visto.start({ input, externalId });
    await run.ask("search", {}, { callId: crypto.randomUUID() });
  }
  const { messages } = await stored(await visto.start({ externalId }));
  assert.deepEqual(
    messages.map((each) => (each as { text: string }).text),
    ["To Ana"],
  );
});
