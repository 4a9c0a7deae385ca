import type * as wit from "local:handler/action";
import { equals, observed, query, writeAction } from "#writgate";

export const action: typeof wit = writeAction<wit.Params>({
  plan({ itemId, level, note }) {
    const update = { name: "set", arguments: { id: itemId, sold_out: level === "sold-out" } };
    return {
      summary: note === undefined ? "no note" : note || "an empty note",
      targets: [String(itemId)],
      writes: [[update, { name: "clear", arguments: {}, rows: 2 }]],
      expect: { sold_out: equals(level === "sold-out") },
    };
  },
  observe: ({ itemId }) => observed(query("get", { id: itemId })[0] ?? {}),
});
