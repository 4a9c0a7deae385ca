// One request with its retries.

import { NoAnswer, Refused } from "./errors.js";
import { hasCause, isJson, type Json } from "./outcome.js";

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 8000;
/** Nothing was taken, and the same request can succeed later. */
const BUSY = ["too-many-runs", "too-many-refusals", "incomplete-request"];
/** The request itself is at fault, so no attempt with the same bytes was taken. */
const OF_THE_REQUEST = [
  "invalid-params",
  "invalid-request",
  "invalid-wait",
  "idempotency-key-reused",
  "not-a-step",
];

export interface Connection {
  readonly url: string;
  readonly credentials: () => Promise<Record<string, string>>;
  readonly fetch: typeof fetch;
  readonly retryForMs: number;
  readonly requestTimeoutMs: number;
}

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly body?: string;
  /** How long the gate may hold it open on purpose. */
  readonly heldMs?: number;
  readonly idempotencyKey?: string;
  readonly signal?: AbortSignal | undefined;
}

export interface Failure {
  /** A text where the request may or may not have been taken. */
  readonly cause: Refused | string;
  readonly canPass: boolean;
  readonly retryAfterMs?: number | undefined;
}

export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise<void>((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : ms);
    signal?.addEventListener("abort", end);
  }).then(() => signal?.throwIfAborted());
}

/** The pauses between attempts, for `ms` from the first failure. */
export class Backoff {
  readonly #ms: number;
  #deadline: number | undefined;
  #longest = FIRST_PAUSE_MS;

  constructor(ms: number) {
    this.#ms = ms;
  }

  /** Undefined if the next attempt would come too late. */
  next(askedMs = 0): number | undefined {
    this.#deadline ??= performance.now() + this.#ms;
    const left = this.#deadline - performance.now();
    if (left <= askedMs) return undefined;
    const own = Math.min(left, (this.#longest * (1 + Math.random())) / 2);
    this.#longest = Math.min(this.#longest * 2, LONGEST_PAUSE_MS);
    return Math.max(own, askedMs);
  }
}

function retryAfter(response: Response): number | undefined {
  const text = response.headers.get("Retry-After")?.trim() ?? "";
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

export function parse(text: string): Json | undefined {
  try {
    const body: unknown = JSON.parse(text);
    return isJson(body) ? body : undefined;
  } catch {
    return undefined;
  }
}

/** For a reply that is not what was asked for. */
export function failureOf(response: Response, body: Json | undefined): Failure {
  const { status } = response;
  const retryAfterMs = retryAfter(response);
  if (body && hasCause(body) && status >= 500) {
    return { cause: `${body.code}: ${body.message}`, canPass: true, retryAfterMs };
  }
  if (body && hasCause(body) && status >= 400) {
    const cause = new Refused(body, retryAfterMs);
    return { cause, canPass: BUSY.includes(body.code), retryAfterMs };
  }
  return {
    cause: `HTTP ${String(status)} with a body that is not Writgate's; check the URL and any proxy`,
    canPass: status >= 500 || status === 408 || status === 429,
    retryAfterMs,
  };
}

export function lost(error: unknown): Failure {
  const inner = error instanceof Error && error.cause instanceof Error ? error.cause : error;
  return { cause: String(inner), canPass: true };
}

async function attempt<T>(
  connection: Connection,
  call: Call,
  read: (body: Json) => T | undefined,
): Promise<{ value: T } | Failure> {
  const headers = {
    ...(await connection.credentials()),
    "Content-Type": "application/json",
  };
  const limit = AbortSignal.timeout(Math.ceil(connection.requestTimeoutMs + (call.heldMs ?? 0)));
  try {
    const response = await connection.fetch(connection.url + call.path, {
      method: call.method,
      body: call.body ?? null,
      headers,
      // A redirect would turn a POST into a GET, or take the key elsewhere.
      redirect: "manual",
      signal: call.signal ? AbortSignal.any([call.signal, limit]) : limit,
    });
    const body = parse(await response.text());
    const value = body && response.status < 500 ? read(body) : undefined;
    return value === undefined ? failureOf(response, body) : { value };
  } catch (error) {
    call.signal?.throwIfAborted();
    return lost(error);
  }
}

/** Sends the very same bytes until they are answered, or `retryForMs` is over. */
export async function exchange<T>(
  connection: Connection,
  call: Call,
  read: (body: Json) => T | undefined,
): Promise<T> {
  const backoff = new Backoff(connection.retryForMs);
  let doubt: string | undefined;
  for (;;) {
    const result = await attempt(connection, call, read);
    if ("value" in result) return result.value;
    const { cause } = result;
    if (typeof cause === "string") doubt = cause;

    const pause = result.canPass ? backoff.next(result.retryAfterMs) : undefined;
    if (pause !== undefined) {
      await sleep(pause, call.signal);
    } else if (typeof cause === "string") {
      throw new NoAnswer(cause, call.idempotencyKey);
    } else if (doubt && call.idempotencyKey && !OF_THE_REQUEST.includes(cause.code)) {
      // This attempt was refused, but an earlier one may have been taken.
      throw new NoAnswer(`${doubt}; then ${cause.message}`, call.idempotencyKey);
    } else {
      throw cause;
    }
  }
}
