// Turns the author's values into the texts of a request.

export type Scalar = string | number | bigint | boolean;

/** Refuses what would be sent as `undefined` or `[object Object]`. */
export function text(value: Scalar): string {
  if (value === undefined || typeof value === "object") {
    throw new TypeError(`${JSON.stringify(value)} cannot stand in a path, a query or a form`);
  }
  return String(value);
}

/** WIT's 64-bit integers arrive as `bigint`, within ±2^53, and JSON has no form for those. */
export function jsonText(body: unknown): string {
  return JSON.stringify(body, (_, value: unknown) => {
    if (typeof value !== "bigint") return value;
    if (BigInt(Number(value)) !== value) throw new RangeError(`${value} is too large for JSON`);
    return Number(value);
  });
}
