// Requests with a binary or multipart body. The world must import `writgate:host/bodies`.

import { setBytes, setParts } from "writgate:host/bodies@1.1.0";
import type { RequestWithAdditions } from "./plan.ts";
import type { Request } from "./request.ts";

/** A field or a file of a multipart body. */
export interface Part {
  name: string;
  data: string | Uint8Array;
  fileName?: string;
  contentType?: string;
}

/** Give the request its `content-type`. */
export function withBytes({ wit }: Request, data: Uint8Array): RequestWithAdditions {
  return { wit, additions: [(index) => setBytes(index, data)] };
}

/** A `multipart/form-data` body. */
export function withParts({ wit }: Request, parts: Part[]): RequestWithAdditions {
  const lowered = parts.map(({ name, fileName, contentType, data }) => {
    return { name, fileName, contentType, data: typeof data === "string" ? utf8(data) : data };
  });
  return { wit, additions: [(index) => setParts(index, lowered)] };
}

/** QuickJS has no `TextEncoder`. These built-ins give one character for each byte. */
function utf8(text: string): Uint8Array {
  return Uint8Array.from(unescape(encodeURIComponent(text)), (byte) => byte.charCodeAt(0));
}
