// Write a Writgate handler in TypeScript.
//
// A handler's world imports only the host interfaces that it may use. So each is imported by a
// module of its own here, which the bundler leaves out where nothing calls it.

export type { Check, Mail, Observation, Receipt } from "writgate:host/types@1.1.0";
export { sendAll, writeAction } from "./write.ts";
export { log, readAction } from "./steps.ts";
export { proposalId, setting } from "./context.ts";
export { Failure } from "./failure.ts";
export { Request } from "./request.ts";
export { Reply } from "./reply.ts";
export { absent, between, contains, equals, oneOf } from "./plan.ts";
export { cannotCheck, notYet, observed, rejected } from "./plan.ts";
export type { Plan, Statement } from "./plan.ts";
export { readDocument } from "./documents.ts";
export { withBytes, withParts } from "./bodies.ts";
export type { Part } from "./bodies.ts";
export { withPlaceholder } from "./placeholders.ts";
export type { Placeholder } from "./placeholders.ts";
export { mailWithHeaders } from "./mail.ts";
export { query } from "./sql.ts";
export type { Value } from "./value.ts";
export { noUndo, undoBy } from "./undo.ts";
export type { Reversal } from "./undo.ts";
export { onlyParts } from "./batches.ts";
