/** The TypeScript side of `client/tests/runtimes/__init__.py`. */

import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DidNotRun } from "../../src/index.ts";
import { stringify } from "../../src/json.ts";

export interface Mail {
  to: string;
  copies?: number | bigint;
  note?: string;
}

export interface Scene {
  run: string;
  folder: string;
  turns: Mail[][];
  wait: boolean;
  delegated: boolean;
  chat: string[];
  brief: string;
  user: string | null;
  answer: boolean | null;
}

export function historyOf({ chat }: Scene) {
  return chat.map((content, at) => ({ role: at % 2 ? ("assistant" as const) : ("user" as const), content }));
}

export function deliver(scene: Scene, { to, copies = 1, note = "" }: Mail): string {
  appendFileSync(join(scene.folder, "sent"), `${stringify({ to, copies, note })}\n`);
  if (note === "crash") process.kill(process.pid, "SIGKILL");
  if (note === "refuse") throw new DidNotRun("The post office is shut");
  if (note === "fail") throw new Error("No paper");
  return `Sent to ${to}${note === "receipt" ? ". Receipt:\nID-7" : ""}`;
}

export function saved(scene: Scene): string | undefined {
  const path = join(scene.folder, "state");
  return existsSync(path) ? readFileSync(path, "utf8") : undefined;
}

export function save(scene: Scene, state: string): null {
  writeFileSync(join(scene.folder, "state"), state);
  return null;
}
