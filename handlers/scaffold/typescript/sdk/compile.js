// Bundles src/handler.ts, and joins it with QuickJS into a component.
// `writgate handler build` runs this, with the JSON Schemas of params and facts as its argument.

import { writeFile } from "node:fs/promises";
import { SourceMap } from "node:module";
import { componentize } from "componentize-qjs";
import { build } from "rolldown";

try {
  const { output } = await build({
    input: "src/handler.ts",
    platform: "neutral",
    resolve: { mainFields: ["module", "main"] },
    external: /^(writgate|wasi):/,
    output: { dir: ".", format: "esm", codeSplitting: false, sourcemap: "hidden" },
    write: false,
  });
  const [{ code, map }] = output;
  const [schemas, lines] = [process.argv[2], JSON.stringify(places(code, map))];
  // On the first line, so that no other moves.
  const jsSource = `const WRITGATE_SCHEMAS = ${schemas}, WRITGATE_PLACES = ${lines};${code}`;
  const { component } = await componentize({ witPath: "wit", jsSource, sync: true });
  await writeFile("build/component.wasm", component);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}

/** Where the author wrote each part of the bundle, so that a crash can name its place. */
function places(code, map) {
  const sourceMap = new SourceMap(map);
  const found = {};
  for (const [line, { length }] of code.split("\n").entries()) {
    for (let column = 0; column < length; column++) {
      const { generatedLine, originalSource, originalLine } = sourceMap.findEntry(line, column);
      if (generatedLine !== line || !originalSource?.startsWith("src/")) continue;
      const [parts, place] = [(found[line + 1] ??= []), `${originalSource}:${originalLine + 1}`];
      if (parts.at(-1)?.[1] !== place) parts.push([parts.length ? column + 1 : 0, place]);
    }
  }
  return found;
}
