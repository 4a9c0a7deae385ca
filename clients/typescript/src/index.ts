export type { Change, FollowOptions, Listing, ListOptions, OwnProposal } from "./changes.js";
export { Writgate } from "./client.js";
export type { Action, Batch, Options, Proposal, Step, UndoOptions } from "./client.js";
export { NoAnswer, NotExecuted, Refused, WritgateError } from "./errors.js";
export type { FieldError } from "./errors.js";
export type { Executed, Outcome, State } from "./outcome.js";
