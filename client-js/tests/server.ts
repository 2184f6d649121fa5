/**
 * The real server that pytest started. Its policy allows `send` when `to` is "free", refuses "deny",
 * and holds the rest.
 */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import type { Call } from "../src/errors.ts";
import { type Run, Visto } from "../src/index.ts";
import { parse, stringify } from "../src/json.ts";

type Approval = { id: string; digest: string; arguments: object };
type Stored = {
  input: string;
  labels: object;
  messages: object[];
  status: string;
  trajectory: (Call & { cost_usd: string; ran: boolean | null })[];
  tokens: number;
  cost_usd: string;
  final_output: string;
  goal_achieved: boolean;
  error: string;
};

export const visto = new Visto();

async function operator<T>(path: string, body?: object): Promise<T> {
  const response = await fetch(`${process.env.VISTO_URL}/api/v1/${path}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${process.env.VISTO_TOKEN}`, "Content-Type": "application/json" },
    body: body && stringify(body),
  });
  const answer = await response.text();
  assert.ok(response.ok, answer);
  return parse(answer) as T;
}

export const stored = (run: Run) => operator<Stored>(`runs/${run.id}`);
export const statuses = async (run: Run) => (await stored(run)).trajectory.map((call) => call.status);

/** Approve the run's oldest held call, with these changes to its arguments. `undefined` takes one away. */
export async function approve(run: Run, changes?: object): Promise<void> {
  const { results } = await operator<{ results: Approval[] }>(`approvals?status=pending&run=${run.id}`);
  const [held] = results;
  assert.ok(held, "Nothing is held.");
  const edit = changes && { ...held.arguments, ...changes };
  await operator(`approvals/${held.id}/approve`, { digest: held.digest, arguments: edit });
}

export interface Passing {
  path: string;
  body: Record<string, unknown>;
  headers: IncomingHttpHeaders;
  response: ServerResponse;
  /** Send it to the real server, and give that answer. */
  forward(): Promise<Record<string, unknown>>;
}

/** A client whose requests go through `meddle`. It returns an answer, or writes one, or leaves the request alone. */
export async function through(
  t: TestContext,
  meddle: (passing: Passing) => unknown = () => {},
  patience = 30,
) {
  const seen: Passing[] = [];
  const relay = createServer(async (request, response) => {
    const content = await text(request);
    const forward = async () => {
      const real = await fetch(`${process.env.VISTO_URL}${request.url}`, {
        method: request.method,
        headers: { Authorization: `${request.headers.authorization}`, "Content-Type": "application/json" },
        body: content || undefined,
      });
      response.statusCode = real.status;
      return parse(await real.text()) as Passing["body"];
    };
    const path = new URL(`${request.url}`, url).pathname.split("/").at(-1) ?? "";
    const passing = {
      path,
      body: parse(content || "{}") as Passing["body"],
      headers: request.headers,
      response,
      forward,
    };
    seen.push(passing);
    const answer = await meddle(passing);
    if (!response.writableEnded && !response.destroyed) response.end(stringify(answer ?? (await forward())));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`;
  t.after(() => relay.close().closeAllConnections());
  return {
    visto: new Visto({ url, patience }),
    sent: (path: string) => seen.filter((each) => each.path === path).map((each) => each.body),
  };
}

/** The text of each message that went through. */
export function said({ sent }: Awaited<ReturnType<typeof through>>): unknown[] {
  return sent("messages").map((each) => each.text);
}

/** A client whose held calls are approved, with `changes`, as soon as they wait. */
export async function approving(t: TestContext, changes?: object): Promise<Run> {
  const { visto } = await through(t, ({ path }) => (path === "wait" ? approve(run, changes) : undefined));
  const run: Run = await visto.start();
  return run;
}

/** A tool that keeps what it got. */
export function recorder() {
  const got: unknown[] = [];
  const tool = (given: object) => {
    got.push(given);
    return "Sent";
  };
  return { got, tool };
}
