import { follow, list } from "./changes.js";
import type { Change, FollowOptions, Listing, ListOptions } from "./changes.js";
import { NotExecuted, Refused, WritgateError } from "./errors.js";
import { exchange, sleep, type Call, type Connection } from "./exchange.js";
import { readOutcome, type Executed, type Json, type Outcome } from "./outcome.js";

const DEFAULT_URL = "http://127.0.0.1:8787";
/** Below the minute after which many proxies cut a quiet request. */
const LONGEST_WAIT_SECONDS = 25;
const POLL_PAUSE_MS = 1000;
/** The gate writes a batch's id as a version 8 UUID, so that an id alone says where to ask. */
const BATCH_ID = /^[0-9a-f]{8}-?[0-9a-f]{4}-?8/i;

const NO_KEY = "Give the agent's key as `key`, or in WRITGATE_KEY, on one line.";
const NO_TOKEN = "Give the user's token as `actorToken`, on one line.";

type Secret = string | (() => string | Promise<string>);

export interface Options {
  /** The agents' listener. By default `WRITGATE_URL`, or the local one. */
  url?: string;
  /** The agent's key, or a function that gives its present token. By default `WRITGATE_KEY`. */
  key?: Secret;
  /** The token of the person for whom the agent acts, or a function that gives it. */
  actorToken?: Secret;
  /** For how long after a failure a request is sent again. 30 s by default. */
  retryForMs?: number;
  /** How long a reply may take, beyond what it waits for. 15 s by default. */
  requestTimeoutMs?: number;
  /** For a proxy, or a private certificate authority. */
  fetch?: typeof fetch;
}

export interface Proposal {
  action: string;
  params: object;
  reason: string;
  /** Names the piece of work, such as `refund/ticket-81`. Without it, one is made up. */
  idempotencyKey?: string | undefined;
  source?: string | undefined;
  session?: string | undefined;
  turn?: string | undefined;
  actor?: string | undefined;
  target?: string | undefined;
}

/** One write of a batch. */
export interface Step extends Pick<Proposal, "action" | "params" | "target"> {
  /** It is added to the batch's. */
  reason?: string | undefined;
}

export interface Batch extends Omit<Proposal, "action" | "params" | "target"> {
  steps: readonly Step[];
}

export interface Action extends Json {
  readonly name: string;
  readonly description: string;
  readonly kind: string;
  /** A JSON Schema. */
  readonly params: Json;
  readonly example: Json;
}

interface Abortable {
  /** Ends the call, and not its proposal. */
  signal?: AbortSignal | undefined;
}

type Proposing = Abortable & { waitMs?: number };
type Waiting = Abortable & { timeoutMs?: number };

export interface UndoOptions extends Proposing, Pick<Proposal, "idempotencyKey"> {
  reason?: string | undefined;
}

function environment(name: string): string | undefined {
  const value = typeof process === "undefined" ? undefined : process.env[name];
  return value === "" ? undefined : value;
}

function bearer(key: string, remedy: string): string {
  // Checked here, since fetch would quote a key that no header can hold.
  if (!/^[ -~]+$/.test(key.trim())) {
    throw new TypeError(remedy);
  }
  return `Bearer ${key.trim()}`;
}

function pathOf(proposal: Outcome | string): string {
  const id = typeof proposal === "string" ? proposal.trim() : (proposal.proposalId ?? proposal.batchId);
  if (!id || /^\.+$/.test(id)) throw new TypeError("There is no proposal id to ask for.");
  return `/v1/${BATCH_ID.test(id) ? "batches" : "proposals"}/${encodeURIComponent(id)}`;
}

function exactly(name: string, value: unknown): unknown {
  // JSON would have `null` for these, which can mean "clear this field".
  if (typeof value === "number" && !Number.isFinite(value)) {
    throw new TypeError(`\`${name}\` is ${String(value)}, which cannot be sent as JSON.`);
  }
  return typeof value === "bigint" ? value.toString() : value;
}

/**
 * A client for one agent. Every method throws `Refused` if the request was not taken, and
 * `NoAnswer` if that is not known after `retryForMs`.
 */
export class Writgate {
  readonly #connection: Connection;
  #longestWait = LONGEST_WAIT_SECONDS;

  constructor(options: Options = {}) {
    const url = (options.url ?? environment("WRITGATE_URL") ?? DEFAULT_URL).trim();
    if (!/^https?:\/\//i.test(url)) {
      throw new TypeError(`Writgate's URL must be like ${DEFAULT_URL}.`);
    }
    const key = options.key ?? environment("WRITGATE_KEY") ?? "";
    if (typeof key === "string") bearer(key, NO_KEY);
    const { actorToken } = options;
    const header = async (secret: Secret, remedy: string) =>
      bearer(typeof secret === "string" ? secret : await secret(), remedy);
    this.#connection = {
      url: url.replace(/\/+$/, ""),
      credentials: async () => ({
        Authorization: await header(key, NO_KEY),
        ...(actorToken !== undefined && { "Writgate-Actor": await header(actorToken, NO_TOKEN) }),
      }),
      fetch: (...request) => (options.fetch ?? fetch)(...request),
      retryForMs: options.retryForMs ?? 30_000,
      requestTimeoutMs: options.requestTimeoutMs ?? 15_000,
    };
  }

  /** Returns at the outcome, as soon as a person is needed, or after `waitMs` (25 s at most). */
  async propose(proposal: Proposal, options: Proposing = {}): Promise<Outcome> {
    return this.#submit("/v1/proposals", proposal, options);
  }

  /** Proposes and waits, also for a person. Throws `NotExecuted` unless it is `executed`. */
  async execute(proposal: Proposal, options: Waiting = {}): Promise<Executed> {
    return this.#finish((proposing) => this.propose(proposal, proposing), options);
  }

  /** `propose` for writes that are decided together and run in order. It is no transaction. */
  async proposeBatch(batch: Batch, options: Proposing = {}): Promise<Outcome> {
    return this.#submit("/v1/batches", batch, options);
  }

  /** `execute` for a batch. After `NotExecuted`, its `outcome.steps` say which happened. */
  async executeBatch(batch: Batch, options: Waiting = {}): Promise<Executed> {
    return this.#finish((proposing) => this.proposeBatch(batch, proposing), options);
  }

  /** Asks a person to reverse a proposal or a batch. The outcome is the undo's own. */
  async undo(
    done: Outcome | string,
    { reason, idempotencyKey, ...options }: UndoOptions = {},
  ): Promise<Outcome> {
    return this.#submit(`${pathOf(done)}/undo`, { reason, idempotencyKey }, options);
  }

  /** Where it stands now. */
  async get(proposal: Outcome | string, { signal }: Abortable = {}): Promise<Outcome> {
    return this.#ask({ method: "GET", path: pathOf(proposal), signal });
  }

  /** Waits for an outcome, `unconfirmed` included. After `timeoutMs`, says where it stands. */
  async wait(
    proposal: Outcome | string,
    { timeoutMs = Infinity, signal }: Waiting = {},
  ): Promise<Outcome> {
    if (typeof proposal !== "string" && proposal.final) return proposal;
    const deadline = performance.now() + timeoutMs;
    // Asked to wait at once, the gate would sit on what is already `unconfirmed`.
    let outcome = await this.get(proposal, { signal });
    while (outcome.waiting && performance.now() < deadline) {
      const [before, asked] = [outcome.state, performance.now()];
      const call = { method: "GET", path: pathOf(proposal), signal };
      outcome = await this.#ask(call, deadline - asked);
      const rest = Math.min(asked + POLL_PAUSE_MS, deadline) - performance.now();
      if (outcome.state === before && rest > 0) await sleep(Math.ceil(rest), signal);
    }
    return typeof proposal === "string" ? outcome : { ...outcome, duplicate: proposal.duplicate };
  }

  /** Takes back what is pending. Throws `Refused` with `not-pending` if it is too late. */
  async withdraw(proposal: Outcome | string, { signal }: Abortable = {}): Promise<Outcome> {
    try {
      return await this.#ask({ method: "DELETE", path: pathOf(proposal), signal });
    } catch (error) {
      // An attempt whose reply was lost may have withdrawn it.
      if (error instanceof Refused && error.code === "not-pending") {
        const outcome = await this.get(proposal, { signal });
        if (outcome.code === "withdrawn") return outcome;
      }
      throw error;
    }
  }

  /** The actions that this agent may propose, with their schemas. */
  async actions({ signal }: Abortable = {}): Promise<Action[]> {
    const call = { method: "GET", path: "/v1/actions", signal };
    return exchange(this.#connection, call, (body) => body.actions as Action[] | undefined);
  }

  /** This agent's proposals: all of them, or the newest `limit`. */
  async proposals(options: ListOptions = {}): Promise<Listing> {
    return list(this.#connection, options);
  }

  /**
   * Each change to this agent's proposals `after` a cursor, or from the first step on. It never
   * ends by itself, and connects again where it stopped.
   */
  follow(options: FollowOptions = {}): AsyncGenerator<Change, never> {
    return follow(this.#connection, options);
  }

  /** Always under an idempotency key, so that no retry is taken for a new request. */
  async #submit(
    path: string,
    { idempotencyKey: given, ...fields }: Proposal | Batch | UndoOptions,
    { waitMs = 10_000, signal }: Proposing,
  ): Promise<Outcome> {
    if (given?.trim() === "") {
      throw new TypeError("`idempotencyKey` is empty. Give one, or leave it out.");
    }
    const idempotencyKey = given ?? crypto.randomUUID();
    const body = JSON.stringify({ ...fields, idempotency_key: idempotencyKey }, exactly);
    const outcome = await this.#ask({ method: "POST", path, body, idempotencyKey, signal }, waitMs);
    // A key that was made here can only have met this call's own lost attempt.
    return given ? outcome : { ...outcome, duplicate: false };
  }

  async #finish(
    propose: (options: Proposing) => Promise<Outcome>,
    { timeoutMs = Infinity, signal }: Waiting,
  ): Promise<Executed> {
    const deadline = performance.now() + timeoutMs;
    let outcome = await propose({ waitMs: timeoutMs, signal });
    try {
      outcome = await this.wait(outcome, { timeoutMs: deadline - performance.now(), signal });
    } catch (cause) {
      // It was taken, so the caller needs its id, and must not hear "refused".
      throw cause instanceof WritgateError ? new NotExecuted(outcome, { cause }) : cause;
    }
    if (!outcome.executed) throw new NotExecuted(outcome);
    return outcome;
  }

  async #ask(call: Call, waitMs = 0): Promise<Outcome> {
    let seconds = Math.ceil(Math.max(0, Math.min(waitMs / 1000, this.#longestWait)));
    for (;;) {
      const path = seconds ? `${call.path}?wait=${String(seconds)}` : call.path;
      try {
        const waiting = { ...call, path, heldMs: seconds * 1000 };
        return await exchange(this.#connection, waiting, readOutcome);
      } catch (error) {
        const code = seconds && error instanceof Refused ? error.code : undefined;
        // The operator has lowered `caps.wait`.
        if (code === "invalid-wait") seconds = this.#longestWait = Math.floor(seconds / 4);
        else if (code === "too-many-waits") seconds = 0;
        else throw error;
      }
    }
  }
}
