import type * as wit from "local:handler/action";
import { Request, equals, observed, readDocument, writeAction } from "#writgate";
import { withBytes, withParts, withPlaceholder } from "#writgate";

const ICON = new Uint8Array([0, 255, 128]);
const ID = { fromWrite: 0, pointer: "/id", pattern: "[0-9]+" };

export const action: typeof wit = writeAction<wit.Params>({
  plan({ branch, title }) {
    const icon = withBytes(Request.put(["releases", "", "icon"]), ICON);
    const files = withParts(Request.post(["files"]), [
      { name: "release", data: "" },
      { name: "title", data: title },
      { name: "file", fileName: "icon.png", contentType: "image/png", data: ICON },
    ]);
    const news = Request.post(["news"]).query("about", "").json({ release: "" });
    const writes = [
      Request.post(["branches", branch, "releases"]),
      withPlaceholder(icon, { ...ID, segment: 1 }),
      withPlaceholder(files, { ...ID, form: "release" }),
      withPlaceholder(withPlaceholder(news, { ...ID, query: "about" }), { ...ID, json: "/release" }),
    ];
    return { summary: "Publish", targets: [branch], writes, expect: { title: equals(title) } };
  },
  observe({ branch }) {
    const reply = readDocument("latest", ["graphql"], { branch });
    return observed({ title: reply.json<{ data: { latest: string } }>().data.latest });
  },
});
