// How a plan is reversed. Call these in `plan`. The world must import `writgate:host/undo`.

import type { Check } from "writgate:host/types@1.1.0";
import * as host from "writgate:host/undo@1.1.0";

export interface Reversal {
  params: Record<string, unknown>;
  /** Another handler, whose action on the same connection it needs. */
  handler?: string;
  /** The param that takes the id from the receipt. */
  idParam?: string;
  /** What its facts must show, in place of the plan's expectations. */
  unchanged?: Record<string, Check>;
}

/** Adds a proposal that puts back what the plan changes. Several run in their order. */
export function undoBy({ params, unchanged = {}, ...rest }: Reversal): void {
  // Writgate reads a whole number from a text too, and JSON has no `bigint`.
  const json = JSON.stringify(params, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value));
  host.add({ ...rest, params: json, unchanged: Object.entries(unchanged).map(([name, check]) => ({ name, check })) });
}

/** Tells the approver why the plan cannot be undone. */
export function noUndo(why: string): void {
  host.ruleOut(why);
}
