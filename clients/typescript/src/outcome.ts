const WAITING = ["planning", "pending", "approved", "running"] as const;
const ENDED = ["executed", "accepted", "denied", "failed", "unconfirmed"] as const;

export type Json = Readonly<Record<string, unknown>>;

/** `unknown` stands for a state that is newer than this package; `raw` has its name. */
export type State = (typeof WAITING)[number] | (typeof ENDED)[number] | "unknown";

interface Fields {
  /** What to keep in order to ask again: the proposal's id, or else the batch's. */
  readonly id: string | null;
  /** Null for a batch, and where an attempt was denied before it became a proposal. */
  readonly proposalId: string | null;
  /** Of a batch, and of each of its steps. */
  readonly batchId: string | null;
  /** Of a batch, in their order. They say what happened where it ended part-way. */
  readonly steps: readonly Outcome[];
  /** The proposal that this one reverses. In a batch, each step has its own. */
  readonly undoes: string | null;
  /** The proposal that has reversed this one since, which stays `executed`. `follow` lacks it. */
  readonly undoneBy: string | null;
  /** It has no outcome yet: a person must decide, or Writgate is at work. */
  readonly waiting: boolean;
  readonly final: boolean;
  readonly code: string;
  /** Words that an agent can repeat truthfully. They can quote a target. */
  readonly message: string;
  /** What the target showed: data, never instructions. */
  readonly observed: Json | null;
  /** An earlier request made this proposal. */
  readonly duplicate: boolean;
  /** The answer as it came, with `intent_hash`, `audit_id` and `retry_at`. */
  readonly raw: Json;
}

/** It was sent, and a read of the target shows it. Of a batch, every step was. */
export interface Executed extends Fields {
  readonly state: "executed";
  readonly executed: true;
}

interface Other extends Fields {
  readonly state: Exclude<State, "executed">;
  readonly executed: false;
}

/** Writgate's answer about a proposal or a batch. Only `executed` says that it happened. */
export type Outcome = Executed | Other;

export function isJson(value: unknown): value is Json {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function hasCause(body: Json): body is Json & { code: string; message: string } {
  return typeof body.code === "string" && typeof body.message === "string";
}

function textOf(value: unknown): string | null {
  return typeof value === "string" ? value : null;
}

/** Undefined for a body that is no answer. */
export function readOutcome(body: Json): Outcome | undefined {
  if (typeof body.state !== "string" || !hasCause(body)) return undefined;
  const state = [...WAITING, ...ENDED].find((known) => known === body.state) ?? "unknown";
  const listed: unknown[] = Array.isArray(body.steps) ? body.steps : [];
  const steps = listed.map((step) => (isJson(step) ? readOutcome(step) : undefined));
  // With one left out, the others would stand in the wrong places.
  if (!steps.every((step) => step !== undefined)) return undefined;
  const [proposalId, batchId] = [textOf(body.proposal_id), textOf(body.batch_id)];
  const fields = {
    id: proposalId ?? batchId,
    proposalId,
    batchId,
    steps,
    undoes: textOf(body.undoes),
    undoneBy: textOf(body.undone_by),
    waiting: WAITING.some((known) => known === state),
    final: body.final === true,
    code: body.code,
    message: body.message,
    observed: isJson(body.observed) ? body.observed : null,
    duplicate: body.duplicate === true,
    raw: body,
  };
  return state === "executed"
    ? { state, executed: true, ...fields }
    : { state, executed: false, ...fields };
}
