/** What the user has said in a run. An `unsourced` rule trusts it, so a model's words must never get in. */

import { isDelegated, noteAModel } from "./carrying.ts";
import { Unavailable, VistoError } from "./errors.ts";
import { digest, fitted } from "./ids.ts";
import { own } from "./json.ts";
import { LONGEST_TEXT, plain, warn } from "./results.ts";
import type { SendOptions, Transport } from "./transport.ts";

// Of a history, the latest. Each is a request, and the run needs room for the turns to come.
const MOST_OF_A_HISTORY = 200;
const MOST_CHARACTERS_OF_A_HISTORY = 1_000_000;
// A user may well write a shorter answer of the model's as part of a sentence.
const SHORTEST_QUOTATION = 40;
const ANSWERS_KEPT = 100;
const UP_TO_A_BREAK = [/^.*\n/s, /^.*\s/s, /^.*[,;"()[\]{}<>、。，]/s];
const A_WORD = /^[^\s,;"()[\]{}<>、。，]*.?/s;

type Message = { id: string; text: string };

/** The text of each message that has the user's role, and that is not marked as a summary. */
export function usersTexts(conversation: readonly unknown[]): string[] {
  return conversation
    .filter((each) => own(each, "role") === "user" && own(each, "summary") !== true)
    .map((each) => textOf(own(each, "content")));
}

export function textOf(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content
    .filter((part) => ["text", "input_text"].includes(own(part, "type") as string))
    .map((part) => own(part, "text"))
    .join("\n");
}

/** Half of a word would be a source that nobody wrote, so a word too long for one piece is left out. */
export function pieces(text: string): string[] {
  const found: string[] = [];
  let rest = text;
  while (rest.length > LONGEST_TEXT) {
    const start = rest.slice(0, LONGEST_TEXT);
    const piece = UP_TO_A_BREAK.map((each) => each.exec(start)?.[0]).find(Boolean);
    if (piece) found.push(piece);
    rest = rest.slice((piece ?? A_WORD.exec(rest)?.[0] ?? rest).length);
  }
  return [...found, rest];
}

export class Messages {
  readonly #transport: Transport;
  readonly #path: string;
  readonly #input: string;
  readonly #listens: boolean;
  /** The ids that need no request: stored, waiting, refused or not the user's. */
  readonly #known: Set<string>;
  readonly #added = new Map<string, number>();
  readonly #unsent: Message[] = [];
  readonly #notTheUsers: string[] = [];
  /** The longest message that the server may still take. */
  #room = LONGEST_TEXT;
  #sending: Promise<void> | undefined;

  /** With the run as the server has it, perhaps from another process. */
  constructor(
    transport: Transport,
    run: { id?: string; input?: string; messages?: { id: string }[] },
    listens: boolean,
  ) {
    this.#transport = transport;
    this.#path = `runs/${run.id}`;
    this.#input = run.input ?? "";
    this.#listens = listens;
    this.#known = new Set(run.messages?.map((each) => each.id));
  }

  /** A run keeps its first input, so a new one is the user's next turn. */
  addInput(text: string): void {
    if (text.trim() !== this.#input.trim()) this.add(text, numbered(text, new Map()));
  }

  add(text: string, id?: string): void {
    // Not by chance, so that a program which runs again from the top adds nothing.
    const first = id || numbered(text, this.#added);
    for (const [at, piece] of pieces(plain(text)).entries()) {
      const itsId = fitted(at === 0 ? first : `${first}#${at + 1}`);
      if (!this.#known.has(itsId) && piece.trim()) this.#unsent.push({ id: itsId, text: piece });
      this.#known.add(itsId);
    }
  }

  /** From an adapter. Each turn repeats the history, or its end, so an id comes from the text. */
  hear(history: readonly string[]): void {
    if (!this.#listens || isDelegated()) return;
    const times = new Map<string, number>();
    const all = history
      .map((text) => ({ id: numbered(text, times), text }))
      .filter(({ id, text }) => text.trim() && (text !== this.#input || !id.endsWith("-1")));
    for (const { id, text } of latest(all)) {
      if (!this.#known.has(id) && !this.#quotes(text)) this.add(text, id);
      this.#known.add(id);
    }
  }

  /** A model wrote this. A program may hand it to the next agent in the user's place. */
  disown(answer: string): void {
    noteAModel();
    const text = answer.trim();
    if (text && !this.#notTheUsers.includes(text)) this.#notTheUsers.push(text);
    if (this.#notTheUsers.length > ANSWERS_KEPT) this.#notTheUsers.shift();
  }

  /** Throws only if the server is away, or on `signal`. Without a message, a policy is only stricter. */
  async send(signal?: AbortSignal): Promise<void> {
    while (this.#unsent.length > 0) {
      signal?.throwIfAborted();
      if (this.#sending) {
        await this.#sending.catch((problem) => {
          // The signal of a parallel call does not end this one.
          if (problem instanceof Unavailable) throw problem;
        });
        continue;
      }
      this.#sending = this.#sendFirst(signal).finally(() => {
        this.#sending = undefined;
      });
      await this.#sending;
    }
  }

  async #sendFirst(signal: AbortSignal | undefined): Promise<void> {
    const [message] = this.#unsent;
    if (message && message.text.length <= this.#room) await this.#offer(message, signal);
    if (this.#unsent[0] === message) this.#unsent.shift();
  }

  async #offer(message: Message, signal: AbortSignal | undefined): Promise<void> {
    const path = `${this.#path}/messages`;
    const once = { signal, patience: 0 };
    let problem = await this.#try(path, message, { signal });
    if (problem instanceof Unavailable && problem.httpStatus === undefined) {
      // If the server is away, so that no call could be judged either, the message waits for it.
      if ((await this.#try(this.#path, undefined, once)) instanceof Unavailable) throw problem;
      problem = await this.#try(path, message, once);
    }
    if (!problem) return;
    warn("A user's message was not recorded, so it is no source for a rule", problem);
    const status = problem.httpStatus;
    if (status === 409 || status === 413) this.#room = Math.min(this.#room, message.text.length / 2);
    // Each of the others would take as long to fail.
    else if (status === undefined) this.#unsent.length = 0;
  }

  async #try(path: string, body: object | undefined, options: SendOptions): Promise<VistoError | undefined> {
    try {
      await this.#transport.send(path, body, options);
      return undefined;
    } catch (problem) {
      if (problem instanceof VistoError) return problem;
      throw problem;
    }
  }

  #quotes(text: string): boolean {
    return this.#notTheUsers.some((each) =>
      each.length >= SHORTEST_QUOTATION ? text.includes(each) : text.trim() === each,
    );
  }
}

function numbered(text: string, times: Map<string, number>): string {
  const stem = digest(plain(text)).slice(0, 32);
  times.set(stem, (times.get(stem) ?? 0) + 1);
  return `${stem}-${times.get(stem)}`;
}

function latest(all: Message[]): Message[] {
  const kept: Message[] = [];
  let room = MOST_CHARACTERS_OF_A_HISTORY;
  for (const message of all.slice(-MOST_OF_A_HISTORY).reverse()) {
    if (message.text.length > room) continue;
    kept.unshift(message);
    room -= message.text.length;
  }
  return kept;
}
