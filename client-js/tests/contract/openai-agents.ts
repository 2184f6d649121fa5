import { Agent, assistant, RunState, run, tool, user } from "@openai/agents";
import { z } from "zod";
import { DidNotRun } from "../../src/index.ts";
import { guard, resumed } from "../../src/openai-agents/index.ts";
import { agentsModel } from "../models.ts";
import { deliver, type Scene, save, saved } from "./scene.ts";

export async function play(scene: Scene): Promise<string[] | null> {
  const state = saved(scene);
  const send = tool({
    name: "send",
    description: "Send it.",
    parameters: z.object({ to: z.string(), copies: z.int().default(1), note: z.string().default("") }),
    execute: (mail) => deliver(scene, mail),
    errorFunction: (_context, error) => {
      if (error instanceof DidNotRun) throw error;
      return String(error);
    },
  });
  let agent = new Agent({
    name: "sender",
    model: await agentsModel(state ? [] : scene.turns),
    tools: [send],
  });
  if (scene.delegated) {
    const model = await agentsModel(state ? [] : [[{ input: scene.brief }]], "delegate");
    agent = new Agent({ name: "first", model, tools: [agent.asTool({ toolName: "delegate" })] });
  }
  guard(agent);
  const history = scene.chat.map((text, at) => (at % 2 ? assistant(text) : user(text)));
  const result = await run(agent, state ? await resumed(await RunState.fromString(agent, state)) : history);
  if (result.interruptions.length > 0) return save(scene, result.state.toString());
  return result.history
    .filter((item) => item.type === "function_call_result")
    .sort((a, b) => a.callId.localeCompare(b.callId))
    .map((item) => (item.output as { text: string }).text);
}
