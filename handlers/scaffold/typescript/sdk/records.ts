// Carries params and facts across QuickJS's bindings, which would otherwise change some values:
// they give `null` where the types say `undefined`, treat a `u32` as signed, and turn 10.5, or 266
// for a `u8`, into 10. Policy would then decide on a number that the target never gave.

interface JsonSchema {
  type: string;
  minimum?: number;
  maximum?: number;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
  /** The values of a map, which the WIT has as a list of pairs. */
  additionalProperties?: JsonSchema | false;
}

/** The WIT's bounds, and the steps that it declares. `compile.js` adds it. */
declare const WRITGATE_SCHEMAS: { params: JsonSchema; facts: JsonSchema; steps: string[] };

const MAX_U32 = 0xffff_ffff;

/** The handler's module is loaded while it is built, so that is when the author hears of this. */
export function requireDeclared(steps: object): void {
  for (const [name, step] of Object.entries(steps)) {
    if (step && !WRITGATE_SCHEMAS.steps.includes(name)) {
      throw new Error(`\`${name}\` would never run; declare it in wit/action.wit, or remove it`);
    }
  }
}

export function paramsFromWit<Params>(params: Params): Params {
  return fromWit(params, WRITGATE_SCHEMAS.params) as Params;
}

export function factsFromWit<Facts>(facts: Facts): Facts {
  return fromWit(facts, WRITGATE_SCHEMAS.facts) as Facts;
}

/** Facts often come straight from JSON, where no compiler has seen them, so each is checked. */
export function factsToWit<Facts>(facts: Facts): Facts {
  return toWit(facts, WRITGATE_SCHEMAS.facts, "facts") as Facts;
}

function fromWit(value: unknown, schema: JsonSchema): unknown {
  if (value === null || value === undefined) return undefined;
  const { items, properties, additionalProperties: values } = schema;
  if (typeof value === "number" && isUnsigned32(schema)) return value >>> 0;
  if (items && isList(value)) return value.map((item) => fromWit(item, items) as number);
  if (values && isPairs(value)) return value.map(([key, each]) => [key, fromWit(each, values)]);
  return properties ? mapFields(value, properties, fromWit) : value;
}

function toWit(value: unknown, schema: JsonSchema, path: string): unknown {
  const { type, minimum = 0, maximum = 0, items, properties, required = [] } = schema;
  const misfit = (wanted: string) => {
    const found = typeof value === "string" ? JSON.stringify(value) : String(value);
    return new TypeError(`\`${path}\` is ${found}, and must be ${wanted}`);
  };
  if (type === "integer") {
    const number = value as number | bigint;
    const isWhole = typeof number === "bigint" || Number.isInteger(number);
    if (!isWhole || number < minimum || number > maximum) {
      throw misfit(`a whole number from ${minimum} to ${maximum}`);
    }
    return typeof number === "number" && isUnsigned32(schema) ? number | 0 : number;
  }
  if (items) {
    if (!isList(value)) throw misfit("a list");
    return Array.from(value, (item, index) => toWit(item, items, `${path}[${index}]`));
  }
  const values = schema.additionalProperties;
  if (values) {
    if (!isPairs(value)) throw misfit("a list of [key, value], as `Object.entries` gives");
    return value.map(([key, each]) => [key, toWit(each, values, `${path}[${JSON.stringify(key)}]`)]);
  }
  if (typeof value !== type || value === null) throw misfit(`of the type ${type}`);
  if (!properties) return value;
  return mapFields(value, properties, (given, field, name) => {
    const isLeftOut = (given === undefined || given === null) && !required.includes(name);
    return isLeftOut ? undefined : toWit(given, field, `${path}.${camelCase(name)}`);
  });
}

function mapFields(
  record: unknown,
  fields: Record<string, JsonSchema>,
  change: (value: unknown, schema: JsonSchema, name: string) => unknown,
): unknown {
  const entries = Object.entries(fields).map(([name, schema]) => {
    const key = camelCase(name);
    return [key, change((record as Record<string, unknown>)[key], schema, name)];
  });
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

function camelCase(name: string): string {
  return name.toLowerCase().replace(/_(.)/g, (_, letter: string) => letter.toUpperCase());
}

/** A list of numbers may be a typed array. */
function isList(value: unknown): value is number[] {
  return Array.isArray(value) || ArrayBuffer.isView(value);
}

function isPair(pair: unknown): boolean {
  return Array.isArray(pair) && pair.length === 2 && typeof pair[0] === "string";
}

function isPairs(value: unknown): value is [string, unknown][] {
  return Array.isArray(value) && value.every(isPair);
}

function isUnsigned32({ minimum = -1, maximum = Infinity }: JsonSchema): boolean {
  return minimum >= 0 && maximum <= MAX_U32;
}
