import type { Outcome } from "./outcome.js";

/** The base of this package's errors. */
export class WritgateError extends Error {}

export interface FieldError {
  readonly field: string;
  readonly code: string;
  readonly message: string;
  readonly bound: string;
}

/** The request was not taken, as with a bad parameter or a wrong key. */
export class Refused extends WritgateError {
  override readonly name = "Refused";
  readonly code: string;
  readonly fields: readonly FieldError[];
  readonly retryAfterMs: number | undefined;

  constructor(body: { code: string; message: string; fields?: unknown }, retryAfterMs?: number) {
    super(`${body.code}: ${body.message}`);
    this.code = body.code;
    this.fields = Array.isArray(body.fields) ? (body.fields as FieldError[]) : [];
    this.retryAfterMs = retryAfterMs;
  }
}

/** Writgate did not answer in time. The request may have been taken all the same. */
export class NoAnswer extends WritgateError {
  override readonly name = "NoAnswer";
  readonly idempotencyKey: string | undefined;

  constructor(cause: string, idempotencyKey?: string) {
    const advice = idempotencyKey
      ? " The action may have happened, so do not propose it anew. Only the same request with " +
        `the idempotency key ${idempotencyKey} is safe.`
      : "";
    super(`No answer from Writgate (${cause}).${advice}`);
    this.idempotencyKey = idempotencyKey;
  }
}

/** `execute` got another state than `executed`. That is not always a failure. */
export class NotExecuted extends WritgateError {
  override readonly name = "NotExecuted";
  readonly outcome: Outcome;

  constructor(outcome: Outcome, options?: ErrorOptions) {
    super(`${String(outcome.raw.state)}: ${outcome.message}`, options);
    this.outcome = outcome;
  }
}
