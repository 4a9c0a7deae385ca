import assert from "node:assert/strict";
import { logInWithKey, play, press, require, scene, settle } from "./browser.mjs";

const SCREENS = { phone: { width: 375, height: 780 }, desktop: { width: 1280, height: 860 } };
const axe = require("axe-core").source;

await play(async (open) => {
  const page = await open();
  const faults = [];

  async function inspect(name, path) {
    if (path) await page.goto(path);
    await page.evaluate(axe);
    for (const [screen, size] of Object.entries(SCREENS)) {
      for (const colorScheme of ["light", "dark"]) {
        const view = `${name}-${screen}-${colorScheme}`;
        await page.setViewportSize(size);
        await page.emulateMedia({ colorScheme });
        await settle(page);
        await page.screenshot({ path: `${scene.folder}/${view}.png`, fullPage: true });
        const { violations } = await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })");
        faults.push(...violations.map(({ id, nodes }) => `${view}: ${id} at ${nodes[0].target}`));
        const width = await page.evaluate("document.documentElement.scrollWidth");
        if (width > size.width) faults.push(`${view}: it is ${width} pixels wide`);
        if (name === "change") {
          const top = async (side) => (await page.locator(`.${side} > .entries`).boundingBox()).y;
          assert.equal(await top("before"), await top("after"), `${view}: the two columns are level`);
        }
        if (name !== "decision") continue;
        const box = (name) => page.getByRole("button", { name }).boundingBox();
        const [deny, approve] = [await box("Deny"), await box("Approve")];
        assert.deepEqual({ ...deny, x: 0 }, { ...approve, x: 0 }, "denying is as easy as approving");
        assert.ok(deny.y + deny.height <= size.height, `${view}: the buttons need no scrolling`);
      }
    }
  }

  await inspect("login", "/login");
  await logInWithKey(page);
  for (const [name, path] of Object.entries(scene.pages)) await inspect(name, path);
  await page.goto(scene.pages.doubtful);
  await press(page, "It did not");
  await page.getByRole("heading", { name: "Are you sure" }).waitFor();
  await inspect("confirm");
  await inspect("missing", "/proposals/0");
  assert.deepEqual(faults, []);
});
