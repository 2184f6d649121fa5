/** Plays the scenes of the contract suite: a line of JSON in, a line of JSON out. */

import { createInterface } from "node:readline";
import { ApprovalPending, Visto } from "../../src/index.ts";
import { parse } from "../../src/json.ts";
import type { Scene } from "./scene.ts";

for await (const line of createInterface(process.stdin)) {
  const { runtime, scene, ...server } = parse(line) as unknown as {
    runtime: string;
    scene: Scene;
    url: string;
    apiKey: string;
  };
  const { play } = await import(`./${runtime}.ts`);
  const visto = new Visto(server);
  const asking = scene.user ? { onBehalfOf: scene.user, confirm: () => scene.answer } : {};
  const answer = await visto
    .run({ input: "Send it", externalId: scene.run, wait: scene.wait, ...asking }, () => play(scene, visto))
    .then(
      (told) => ({ told }),
      (error) => (error instanceof ApprovalPending ? { told: null } : { error: error.stack }),
    );
  console.log(JSON.stringify(answer));
}
