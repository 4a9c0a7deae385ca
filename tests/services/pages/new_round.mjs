import assert from "node:assert/strict";
import { decideElsewhere, logInWithKey, play, scene } from "./browser.mjs";

await play(async (open) => {
  const page = await open();
  await logInWithKey(page);
  await page.goto(`/proposals/${scene.id}`);
  // Offline, so that the page misses the moment in which the proposal is approved.
  await page.context().setOffline(true);
  await page.getByText("Writgate does not answer").waitFor();
  await decideElsewhere(scene.id, "approve");
  const api = { headers: { authorization: `Bearer ${scene.personKey}` } };
  while ((await (await fetch(`${scene.people}/v1/proposals/${scene.id}?wait=1`, api)).json()).round < 2);
  await page.context().setOffline(false);

  const again = page.getByRole("link", { name: "It has changed" });
  await again.waitFor();
  assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 0);
  await again.click();
  await page.getByRole("button", { name: "Approve" }).waitFor();
});
