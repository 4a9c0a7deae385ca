import type * as wit from "local:handler/action";
import { Request, readAction } from "#writgate";

export const action: typeof wit = readAction({ inspect });

function inspect({ shelf, bytes }: wit.Params): wit.Facts {
  const items = Request.get(["shelves", shelf]).read().json<{ name: string; count?: number }[]>();
  return {
    asked: String(bytes),
    freeIpv4Bytes: 4_000_000_000,
    items: items.map(({ name, count }) => (count === undefined ? { name } : { name, count: BigInt(count) })),
  };
}
