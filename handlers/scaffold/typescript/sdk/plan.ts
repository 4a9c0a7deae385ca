// Plans, and the observations that they are compared with.

import type * as wit from "writgate:host/types@1.1.0";
import type { Check, Mail, Observation } from "writgate:host/types@1.1.0";
import type { MailWithHeaders } from "./mail.ts";
import type { Request } from "./request.ts";
import { integer, named, toWit } from "./value.ts";
import type { Value } from "./value.ts";

/** Everything that an action will do. This is what policy and people decide on. */
export interface Plan {
  /** The one sentence that an approver reads first. */
  summary: string;
  /** What it changes. Locks, limits, halts and policy match on these: give each one spelling. */
  targets: string[];
  /** The exact writes, in order. A list of statements is one transaction. */
  writes: Write[];
  /** What `observe` must report under each name for the action to count as executed. */
  expect: Record<string, Check>;
}

/** Stands in a plan's `writes` as a request does. */
export interface RequestWithAdditions {
  wit: wit.HttpRequest;
  /** Each tells the host something of the write at this place in the plan. */
  additions: ((index: number) => void)[];
}

type Write = Request | RequestWithAdditions | Mail | MailWithHeaders | Statement | Statement[];

/** One use of a statement that the operator named in a `postgres` connection. */
export interface Statement {
  name: string;
  arguments: Record<string, Value>;
  /** How many rows it must change, or be rolled back. 1 if left out. */
  rows?: number;
}

export function planToWit({ summary, targets, writes, expect }: Plan): wit.WritePlan {
  const expectations = Object.entries(expect).map(([name, check]) => ({ name, check }));
  return { summary, targets, writes: writes.map(planned), expect: expectations };
}

function planned(write: Write, index: number): wit.PlannedWrite {
  if ("additions" in write) for (const add of write.additions) add(index);
  if ("wit" in write) return { tag: "http", val: write.wit };
  if ("recipients" in write) return { tag: "mail", val: write };
  if ("mail" in write) {
    write.setHeaders(index);
    return { tag: "mail", val: write.mail };
  }
  const statements = [write].flat().map(({ name, arguments: values, rows = 1 }) => {
    return { name, arguments: named(values), rows };
  });
  return { tag: "sql", val: statements };
}

export function equals(value: Value): Check {
  return { tag: "equals", val: toWit(value) };
}

/** An integer from `low` to `high`, both included. */
export function between(low: number | bigint, high: number | bigint): Check {
  return { tag: "between", val: [integer(low), integer(high)] };
}

export function oneOf(values: Value[]): Check {
  return { tag: "one-of", val: values.map(toWit) };
}

/** A text that holds this text, or a list that holds this item. */
export function contains(part: string): Check {
  return { tag: "contains", val: part };
}

export function absent(): Check {
  return { tag: "absent" };
}

/** What a read showed. Give a value for each expectation: `null` where it is not there. */
export function observed(values: Record<string, Value>): Observation {
  return { tag: "values", val: named(values) };
}

/** The target has taken the write and not finished with it. */
export function notYet(waitingFor: string): Observation {
  return { tag: "not-yet", val: waitingFor };
}

/** The target says that it did not and will not carry the write out. */
export function rejected(why: string): Observation {
  return { tag: "rejected", val: why };
}

/** No read can show the effect, as with mail. */
export function cannotCheck(why: string): Observation {
  return { tag: "cannot-check", val: why };
}
