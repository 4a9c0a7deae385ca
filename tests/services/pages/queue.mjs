import assert from "node:assert/strict";
import { logInWithKey, play, press, refund, see, settle, toldOf } from "./browser.mjs";

await play(async (open) => {
  const page = await open({ viewport: { width: 375, height: 780 } });
  const [first, second] = [await refund("ch_a", 6000), await refund("ch_b", 7000)];
  await logInWithKey(page);
  await page.getByLabel("Action").selectOption("billing.refund.issue");
  await press(page, "Filter");
  await see(page, "3 waiting in all");
  await page.getByRole("link", { name: "Refund $60.00" }).click();
  await see(page, "This cannot be undone");
  await settle(page);
  await press(page, "Approve");
  await see(page, "Writgate read the target back");
  assert.equal((await toldOf(first)).state, "executed");

  // The older batch is passed over, since the filter goes along.
  await page.getByRole("link", { name: "Next: Refund $70.00" }).click();
  await see(page, "Why a person must decide");
  assert.equal((await toldOf(second)).state, "pending");
  await settle(page);
  await press(page, "Deny");
  await see(page, "Denied by owner@example.com");
  assert.equal(await page.getByRole("link", { name: "Next:" }).count(), 0);

  await page.goto("/");
  await page.locator('#list a[href*="/batches/"]').click();
  assert.deepEqual(await page.locator("#steps .number").allInnerTexts(), ["2", "1"]);
  await see(page, "It can be undone later");
  await settle(page);
  await press(page, "Approve");
  await page.getByText("Undo this", { exact: true }).click();
  await press(page, "Propose the undo");
  await see(page, "It undoes an earlier write");
  await settle(page);
  await press(page, "Approve");
  await page.locator("#standing .executed").waitFor();
});
