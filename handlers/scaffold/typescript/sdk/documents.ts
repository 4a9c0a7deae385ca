// Reads that are a POST. The world must import `writgate:host/documents`.

import * as host from "writgate:host/documents@1.1.0";
import { callHost } from "./failure.ts";
import { Reply } from "./reply.ts";
import { jsonText, text } from "./text.ts";
import type { Scalar } from "./text.ts";

/**
 * Sends one of the manifest's documents now, from `inspect` or `observe`. Any status is a reply,
 * but a 2xx with GraphQL errors fails.
 */
export function readDocument(
  name: string,
  path: Scalar[],
  variables: Record<string, unknown> = {},
): Reply {
  return new Reply(callHost(() => host.read(name, path.map(text), jsonText(variables))));
}
