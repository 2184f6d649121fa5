/** Run by pytest, with the key of an agent that has the upstream `mail`. */

import assert from "node:assert/strict";
import { generateText, isStepCount, type ModelMessage } from "ai";
import { guard, resumed } from "../src/ai/index.ts";
import { aiModel, type Turns } from "./models.ts";
import { approve, statuses, visto } from "./server.ts";

const tools = await visto.tools();
const plain = await visto.run({}, () => tools.mail__send?.execute({ to: "free" }));
assert.equal(plain, "Sent to free");

const run = await visto.start({ wait: false });

async function talk(turns: Turns, messages: ModelMessage[]): Promise<ModelMessage[]> {
  const model = await aiModel(turns, "mail__send");
  const settings = guard({ model, tools, messages, stopWhen: isStepCount(9) });
  const result = await run.within(() => generateText(settings));
  assert.match(JSON.stringify(model.doGenerateCalls[0]?.tools), /"amount":\{"type":"number"\}/);
  return [...messages, ...result.responseMessages];
}

const paused = await talk([[{ to: "later" }]], [{ role: "user", content: "Send it" }]);
assert.deepEqual(await statuses(run), ["pending"]);
await approve(run);
const told = await talk([], await run.within(() => resumed(paused, tools)));
assert.match(JSON.stringify(told), /Sent to later/);
assert.deepEqual(await statuses(run), ["succeeded"]);
