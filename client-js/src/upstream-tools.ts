/** The tools of an agent's upstreams. Visto runs them, so to ask for one is to call it. */

import { VistoError } from "./errors.ts";
import { isObject } from "./json.ts";
import { currentRun } from "./run.ts";

export interface Listed {
  name: string;
  description: string;
  /** A JSON Schema of its arguments. */
  parameters: Record<string, unknown>;
}

type Input = Record<string, unknown>;

/** It has the shape of the AI SDK's tools. `execute` throws what a guarded function does. */
export interface UpstreamTool extends Listed {
  inputSchema: {
    "~standard": {
      version: 1;
      vendor: string;
      validate(value: unknown): { value: Input } | { issues: { message: string }[] };
      jsonSchema: { input(): Record<string, unknown>; output(): Record<string, unknown> };
    };
  };
  execute(input?: Input): Promise<unknown>;
}

export function upstreamTool({ name, description, parameters }: Listed): UpstreamTool {
  // The SDK changes the schema that it is given.
  const schema = () => structuredClone(parameters);
  // Visto checks the rest, against the schema that an admin accepted.
  const validate = (value: unknown) =>
    isObject(value)
      ? { value: value as Input }
      : { issues: [{ message: "The arguments are not an object." }] };
  return {
    name,
    description,
    parameters,
    inputSchema: {
      "~standard": { version: 1, vendor: "visto", validate, jsonSchema: { input: schema, output: schema } },
    },
    async execute(input = {}) {
      const run = currentRun();
      const permit = await run.ask(name, input);
      if (permit.done) return permit.result;
      const error = new VistoError(`No upstream of this agent has the tool ${name} any longer.`);
      await run.report(permit, { error, started: false });
      throw error;
    },
  };
}
