import type * as wit from "local:handler/action";
import { readAction } from "#writgate";

export const action: typeof wit = readAction({ inspect });

function inspect({ note: _note, clear = [], labels, ...same }: wit.Params): wit.Facts {
  return {
    ...same,
    labels: [...new Map(labels)],
    seen: (same.sizes ?? []).map(([key, size]) => `${key}=${size}`).join(" "),
    clearsDueDate: clear.includes("due-date"),
  };
}
