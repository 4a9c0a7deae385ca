// Bundles src/handler.ts, and joins it with QuickJS into a component.
// `writgate handler build` runs this, with the JSON Schema of the handler's facts as its argument.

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
  const [facts, lines] = [process.argv[2], JSON.stringify(places(code, map))];
  // On the first line, so that no other moves.
  const jsSource = `const WRITGATE_FACTS = ${facts}, WRITGATE_PLACES = ${lines};${code}`;
  const { component } = await componentize({ witPath: "wit", jsSource, sync: true });
  await writeFile("build/component.wasm", component);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}

/** Where the author wrote each line of the bundle, so that a crash can name its place. */
function places(code, map) {
  const sourceMap = new SourceMap(map);
  const found = {};
  for (const [index, line] of code.split("\n").entries()) {
    const entry = sourceMap.findEntry(index, line.length - line.trimStart().length);
    if (entry.generatedLine === index && entry.originalSource?.startsWith("src/")) {
      found[index + 1] = `${entry.originalSource}:${entry.originalLine + 1}`;
    }
  }
  return found;
}
