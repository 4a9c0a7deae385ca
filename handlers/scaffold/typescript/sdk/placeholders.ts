// Writes that need an id from an earlier reply. The world must import `writgate:host/placeholders`.

import * as host from "writgate:host/placeholders@1.1.0";
import type { RequestWithAdditions } from "./plan.ts";
import type { Request } from "./request.ts";

type Place = { segment: number } | { query: string } | { json: string } | { form: string };

/** One place of a request, and where its id comes from. Writes and segments count from 0. */
export type Placeholder = Place & {
  fromWrite: number;
  /** A JSON pointer into that write's reply. */
  pointer: string;
  /** Must match the whole id. */
  pattern: string;
};

/** Has the host fill one place of the request, where any text stands now. */
export function withPlaceholder(
  request: Request | RequestWithAdditions,
  { fromWrite, pointer, pattern, ...where }: Placeholder,
): RequestWithAdditions {
  const placeholder = { place: placeToWit(where), fromWrite, pointer, pattern };
  const earlier = "additions" in request ? request.additions : [];
  return { wit: request.wit, additions: [...earlier, (index) => host.set(index, placeholder)] };
}

function placeToWit(place: Place): host.Place {
  if (Object.keys(place).length !== 1) {
    throw new TypeError("give exactly one of `segment`, `query`, `json` and `form`");
  }
  if ("segment" in place) return { tag: "segment", val: place.segment };
  if ("query" in place) return { tag: "query", val: place.query };
  if ("json" in place) return { tag: "json", val: place.json };
  return { tag: "form", val: place.form };
}
