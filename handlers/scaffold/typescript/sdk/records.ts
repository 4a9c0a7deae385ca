// Mends the two places where QuickJS's bindings differ from what the types promise.

interface JsonSchema {
  type: string;
  minimum?: number;
  maximum?: number;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
}

/** The bounds of `facts`. `compile.js` adds it. */
declare const WRITGATE_FACTS: JsonSchema;

/** The bindings give `null` for an option that is left out, and the types say `undefined`. */
export function withoutNulls<T>(value: T): T {
  if (value === null) return undefined as T;
  if (typeof value !== "object" || value instanceof Uint8Array) return value;
  if (Array.isArray(value)) return value.map(withoutNulls) as T;
  const given = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(given.map(([name, field]) => [name, withoutNulls(field)])) as T;
}

/**
 * The bindings would turn 10.5, and 266 for a `u8`, into 10, and policy would decide on a number
 * that the target never gave. Facts often come straight from JSON, where no compiler has seen them.
 */
export function checkedFacts<Facts>(facts: Facts): Facts {
  check(facts, WRITGATE_FACTS, "facts");
  return facts;
}

function check(value: unknown, schema: JsonSchema, path: string): void {
  const { type, minimum = 0, maximum = 0, items, properties = {}, required = [] } = schema;
  const misfit = (wanted: string) => {
    const found = typeof value === "string" ? JSON.stringify(value) : String(value);
    return new TypeError(`\`${path}\` is ${found}, and must be ${wanted}`);
  };
  if (type === "integer") {
    const isWhole = typeof value === "bigint" || Number.isInteger(value);
    const number = value as number | bigint;
    if (!isWhole || number < minimum || number > maximum) {
      throw misfit(`a whole number from ${minimum} to ${maximum}`);
    }
  } else if (items) {
    if (!Array.isArray(value) && !(value instanceof Uint8Array)) throw misfit("a list");
    for (const [index, item] of value.entries()) check(item, items, `${path}[${index}]`);
  } else if (typeof value !== type || value === null) {
    throw misfit(`of the type ${type}`);
  }
  for (const [name, field] of Object.entries(properties)) {
    const key = name.toLowerCase().replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
    const given = (value as Record<string, unknown>)[key];
    if (required.includes(name) || (given !== undefined && given !== null)) {
      check(given, field, `${path}.${key}`);
    }
  }
}
