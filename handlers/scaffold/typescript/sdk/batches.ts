// The world must import `writgate:host/batches`.

import * as host from "writgate:host/batches@1.1.0";

/** In `plan`: it reads and changes only these parts of its targets, so steps of a batch can share one. */
export function onlyParts(...parts: string[]): void {
  host.setParts(parts);
}
