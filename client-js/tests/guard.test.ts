import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import {
  ApprovalPending,
  currentRun,
  DidNotRun,
  NotInRun,
  PolicyViolationError,
  ToolFailed,
  Visto,
} from "../src/index.ts";
import { approve, approving, recorder, statuses, stored, through, visto } from "./server.ts";

test("a client with unusable settings is refused", () => {
  assert.throws(() => new Visto({ apiKey: "se\ncret" }), /VISTO_API_KEY/);
  assert.throws(() => new Visto({ url: "127.0.0.1:8000" }), /VISTO_URL/);
  assert.throws(() => new Visto({ url: "http://a:secret@127.0.0.1" }), /VISTO_URL/);
  assert.throws(() => new Visto({ patience: NaN }), /VISTO_PATIENCE/);
});

test("nothing runs outside a run, with unseen arguments, or as a generator", async () => {
  const { got, tool } = recorder();
  const send: (...given: object[]) => Promise<string> = visto.guard("send", tool);
  await assert.rejects(send({ to: "free" }), NotInRun);
  await assert.rejects(visto.start({ wait: NaN }), /wait must be/);
  const run = await visto.start();
  await assert.rejects(
    run.within(() => send({ to: "free" }, { to: "deny" })),
    /one object/,
  );
  await assert.rejects(
    run.within(() => send({ to: "free", ids: new Set([1]) })),
    /arguments.ids/,
  );
  assert.throws(() => visto.guard("send", async function* () {}), /generator/);
  assert.deepEqual([got, await statuses(run)], [[], []]);
});

test("a refusal says which rule made it, and fails the run", async () => {
  const run = await visto.start();
  const send = visto.guard("send", recorder().tool);
  const error = await visto.run({ externalId: run.externalId }, () => send({ to: "deny" })).catch((e) => e);
  assert.ok(error instanceof PolicyViolationError);
  assert.deepEqual(
    [error.code, error.rule, error.policy, error.tool, error.arguments],
    ["rule", "no-strangers", "test", "send", { to: "deny" }],
  );
  assert.equal((await stored(run)).status, "failed");
});

test("runs side by side each keep their calls, usage and ending", async () => {
  const send = visto.guard("send", () => currentRun().id, { costUsd: 0.25 }) as (
    mail: object,
  ) => Promise<string>;
  const work = (tokens: number) =>
    visto.run({}, async (run) => {
      run.addUsage({ tokens, costUsd: "0.5" });
      run.finalOutput = await send({ to: "free" });
      run.goalAchieved = true;
      return run;
    });
  for (const [at, run] of (await Promise.all([work(1), work(2)])).entries()) {
    const { status, final_output, goal_achieved, tokens, cost_usd } = await stored(run);
    assert.deepEqual(
      [status, final_output, goal_achieved, tokens, Number(cost_usd)],
      ["completed", run.id, true, at + 1, 0.75],
    );
  }
});

test("usage and the user's messages arrive before the next call, once", async (t) => {
  const order: string[] = [];
  const { visto } = await through(t, ({ path }) => void order.push(path));
  await visto.run({}, async (run) => {
    run.addUsage({ tokens: 1 });
    run.addMessage("To\0 Ana", { id: "1" });
    await run.ask("send", { to: "free" });
    run.addMessage("To Ana", { id: "1" });
  });
  assert.deepEqual(order, ["runs", "usage", "messages", "calls", "finish"]);
});

test("a program that comes back gets its earlier outcomes and runs only what was held", async () => {
  const got: string[] = [];
  const send = visto.guard("send", ({ to, fails }: { to: string; fails?: true }) => {
    got.push(to);
    if (fails) throw new Error("No paper");
    return { id: 2n ** 60n };
  });
  const run = await visto.start();
  const program = () =>
    visto.run({ externalId: run.externalId, wait: false }, async () => [
      await send({ to: "free" }),
      await send({ to: "free", fails: true }).catch((error) => error),
      await send({ to: "later" }).catch(() => send({ to: "later" })),
    ]);
  const held = await program().catch((error) => error);
  assert.ok(held instanceof ApprovalPending);
  assert.deepEqual([held.runId, held.url?.includes(`${held.approvalId}`)], [run.id, true]);
  assert.deepEqual(await statuses(run), ["succeeded", "failed", "pending"]);
  await approve(run);
  assert.deepEqual(await program(), [
    { id: 2n ** 60n },
    new ToolFailed("Error: No paper"),
    { id: 2n ** 60n },
  ]);
  assert.deepEqual([got, (await stored(run)).status], [["free", "free", "later"], "completed"]);
});

test("changing the arguments while a person decides changes nothing", async (t) => {
  const { got, tool } = recorder();
  const mail = { to: "later", cc: ["bo"], at: new Date(0) };
  const sending = (await approving(t)).within(() => visto.guard("send", tool)(mail));
  mail.cc.push("eve");
  mail.at.setTime(9);
  await sending;
  assert.deepEqual(got, [{ to: "later", cc: ["bo"], at: new Date(0) }]);
});

test("a schema's defaults are judged, and what it rejects is never asked", async () => {
  const { got, tool } = recorder();
  const send = visto.guard("send", tool, { schema: z.object({ to: z.string().min(2).default("deny") }) });
  const run = await visto.start({ wait: false });
  await assert.rejects(
    run.within(() => send({})),
    PolicyViolationError,
  );
  await assert.rejects(
    run.within(() => send({ to: "a" })),
    /do not fit the schema/,
  );
  assert.deepEqual([got, await statuses(run)], [[], ["denied"]]);
});

test("a number that an edit takes past 2^53 is refused, and recorded as failed", async (t) => {
  const { got, tool } = recorder();
  const run = await approving(t, { id: 2n ** 53n + 1n });
  await assert.rejects(
    run.within(() => visto.guard("send", tool)({ to: "later", id: 1 })),
    /edited arguments/,
  );
  assert.deepEqual([got, await statuses(run)], [[], ["failed"]]);
});

test("a huge result is recorded cut, and returned whole", async () => {
  const huge = "日".repeat(400_000);
  const run = await visto.start();
  assert.equal(await run.within(visto.guard("search", () => huge)), huge);
  assert.match(String((await stored(run)).trajectory[0]?.result), /日_ \[cut: 400000 characters\]$/);
});

test("an abort ends the wait, and leaves open only a run that can be come back to", async (t) => {
  const { got, tool } = recorder();
  for (const [externalId, status] of [
    [crypto.randomUUID(), "pending"],
    [undefined, "cancelled"],
  ]) {
    const stop = new AbortController();
    const { visto } = await through(t, ({ path }) => {
      if (path !== "wait") return;
      stop.abort(new Error("Stop"));
      return new Promise(() => {});
    });
    const run = await visto.start({ externalId, signal: stop.signal });
    const error = await run.within(() => visto.guard("send", tool)({ to: "later" })).catch((error) => error);
    await run.leave({ error });
    assert.deepEqual([error, got, await statuses(run)], [stop.signal.reason, [], [status]]);
  }
});

test("an abort between the permit and the start keeps the tool from starting", async (t) => {
  const { got, tool } = recorder();
  const stop = new AbortController();
  const schema = z
    .object({ to: z.string() })
    .superRefine(({ to }) => (to === "bo" ? stop.abort() : undefined));
  const relay = await through(t, ({ path }) => (path === "wait" ? approve(run, { to: "bo" }) : undefined));
  const run = await relay.visto.start({ signal: stop.signal });
  await assert.rejects(
    run.within(() => visto.guard("send", tool, { schema })({ to: "later" })),
    /aborted/,
  );
  assert.deepEqual([got, await statuses(run)], [[], ["failed"]]);
});

test("a tool that did nothing does not speak for the tool that called it", async () => {
  const search = visto.guard("search", () => Promise.reject(new DidNotRun("Shut")));
  const delegate = visto.guard("delegate", () => search());
  const run = await visto.start();
  await assert.rejects(
    run.within(() => delegate()),
    DidNotRun,
  );
  const didNothing = (await stored(run)).trajectory.filter((call) => call.ran === false);
  assert.deepEqual(
    didNothing.map((call) => call.tool),
    ["search"],
  );
});

test("a tool that an unfit edit kept from starting did not run", async () => {
  const send = visto.guard("send", recorder().tool);
  const run = await visto.start({ wait: false });
  await assert.rejects(
    run.within(() => send({ to: "later", subject: "Hi" })),
    ApprovalPending,
  );
  await approve(run, { subject: 7 });
  await assert.rejects(
    run.within(() => send({ to: "later", subject: "Hi" })),
    TypeError,
  );
  assert.equal((await stored(run)).trajectory[0]?.ran, false);
});
