// An agent's list of its own proposals, and the stream of their changes.

import { NoAnswer } from "./errors.js";
import { Backoff, exchange, failureOf, lost, parse, sleep } from "./exchange.js";
import type { Connection, Failure } from "./exchange.js";
import { readOutcome, type Json, type Outcome, type State } from "./outcome.js";

const PAGE = 200;
/** The gate sends a comment every 15 s, so a longer silence is a dead connection. */
const SILENCE_MS = 20_000;

/** An outcome with what it was for. `raw` also has `session`, `created_at` and `updated_at`. */
export type OwnProposal = Outcome & {
  readonly action: string;
  readonly params: Json;
  readonly idempotencyKey: string | null;
};

export interface Listing {
  /** The newest first. */
  readonly proposals: OwnProposal[];
  /** `follow` from here misses no change since this list. */
  readonly cursor: string;
  /** How many were left out, since they are not what Writgate signed. */
  readonly tampered: number;
}

export interface Change {
  /** As it stands now. Several changes can come as one. */
  readonly proposal: OwnProposal;
  /** Keep it once the change is dealt with, and `follow` from it after a restart. */
  readonly cursor: string;
}

export interface ListOptions {
  state?: State | undefined;
  limit?: number | undefined;
  signal?: AbortSignal | undefined;
}

export interface FollowOptions {
  after?: string | undefined;
  signal?: AbortSignal | undefined;
}

interface Page {
  proposals: Json[];
  next: string | null;
  cursor: string;
  tampered: number;
}

function readOwn(body: Json | undefined): OwnProposal {
  const outcome = body && readOutcome(body);
  if (!outcome) throw new NoAnswer("a proposal is not in Writgate's form");
  return {
    ...outcome,
    action: body.action as string,
    params: body.params as Json,
    idempotencyKey: body.idempotency_key as string | null,
  };
}

export async function list(connection: Connection, options: ListOptions): Promise<Listing> {
  const { state, limit = Infinity, signal } = options;
  const read = (body: Json) => ("cursor" in body ? (body as unknown as Page) : undefined);
  const query = new URLSearchParams(state ? { state } : {});
  const proposals: OwnProposal[] = [];
  let cursor: string | undefined;
  let tampered = 0;
  for (;;) {
    query.set("limit", String(Math.min(PAGE, limit - proposals.length)));
    const path = `/v1/proposals?${query.toString()}`;
    const page = await exchange(connection, { method: "GET", path, signal }, read);
    proposals.push(...page.proposals.map(readOwn));
    cursor ??= page.cursor;
    tampered += page.tampered;
    if (page.next === null || proposals.length === limit) return { proposals, cursor, tampered };
    query.set("before", page.next);
  }
}

/** The events of one connection, and then how it ended. One that is cut off is left out. */
async function* events(
  connection: Connection,
  { after, signal }: FollowOptions,
): AsyncGenerator<Map<string, string> | Failure> {
  const headers = await connection.credentials();
  const own = new AbortController();
  // Timed only while waiting for the gate, and not while the caller deals with a change.
  async function inTime<T>(step: Promise<T>): Promise<T> {
    const timer = setTimeout(() => {
      own.abort(new Error("the stream fell silent"));
    }, connection.requestTimeoutMs + SILENCE_MS);
    return step.finally(() => {
      clearTimeout(timer);
    });
  }
  try {
    const query = after ? `?after=${encodeURIComponent(after)}` : "";
    const response = await inTime(
      connection.fetch(`${connection.url}/v1/changes${query}`, {
        headers,
        redirect: "manual",
        signal: signal ? AbortSignal.any([signal, own.signal]) : own.signal,
      }),
    );
    const isStream = response.headers.get("Content-Type")?.startsWith("text/event-stream");
    if (response.status !== 200 || !isStream || !response.body) {
      yield failureOf(response, parse(await inTime(response.text())));
      return;
    }
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let [rest, event] = ["", new Map<string, string>()];
    for (let read = await inTime(reader.read()); !read.done; read = await inTime(reader.read())) {
      const lines = (rest + read.value).split(/\r?\n/);
      rest = lines.pop() ?? "";
      for (const line of lines) {
        const [, name, value] = /^([^:]*):? ?(.*)$/s.exec(line) ?? [];
        if (name) event.set(name, value ?? "");
        if (line) continue;
        yield event;
        event = new Map();
      }
    }
    yield lost("the stream ended");
  } catch (error) {
    signal?.throwIfAborted();
    yield lost(error);
  } finally {
    own.abort();
  }
}

export async function* follow(
  connection: Connection,
  { after, signal }: FollowOptions,
): AsyncGenerator<Change, never> {
  let backoff = new Backoff(connection.retryForMs);
  for (;;) {
    for await (const event of events(connection, { after, signal })) {
      if (!(event instanceof Map)) {
        const { cause } = event;
        const isBusy = typeof cause !== "string" && cause.code === "too-many-waits";
        const pause = event.canPass || isBusy ? backoff.next(event.retryAfterMs) : undefined;
        if (pause === undefined) throw typeof cause === "string" ? new NoAnswer(cause) : cause;
        await sleep(pause, signal);
        continue;
      }
      const [name, data] = [event.get("event"), parse(event.get("data") ?? "")];
      after = event.get("id") ?? after;
      if (name === "ready") backoff = new Backoff(connection.retryForMs);
      if (name === "proposal") yield { proposal: readOwn(data), cursor: after ?? "" };
      if (name === "tampered") console.warn(`writgate: ${String(data?.message)}`);
    }
  }
}
