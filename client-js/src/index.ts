export { Visto, type VistoOptions } from "./client.ts";
export {
  ApprovalPending,
  DidNotRun,
  InDoubt,
  NotInRun,
  PolicyViolationError,
  ToolFailed,
  Unavailable,
  VistoError,
} from "./errors.ts";
export type { GuardOptions } from "./guard.ts";
export type { Permit } from "./protocol.ts";
export type { Confirm, Question } from "./questions.ts";
export { type AskOptions, type Cost, currentRun, type Run, type RunOptions } from "./run.ts";
export type { UpstreamTool } from "./upstream-tools.ts";
