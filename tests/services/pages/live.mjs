import assert from "node:assert/strict";
import { decideElsewhere, logInWithKey, play, refund, see, toldOf } from "./browser.mjs";

/** Presses Tab until the focus is on the element with this text, and then Enter. */
async function reachByKeyboard(page, text) {
  for (let presses = 0; presses < 40; presses++) {
    await page.keyboard.press("Tab");
    const [focused = ""] = await page.locator(":focus").allInnerTexts();
    if (focused.startsWith(text)) return page.keyboard.press("Enter");
  }
  assert.fail(`Tab never reaches ${text}`);
}

await play(async (open) => {
  const live = await open();
  await logInWithKey(live);
  await see(live, "Nothing waits for you");
  await refund("ch_a", 6000);
  const [second, third] = [await refund("ch_b", 7000), await refund("ch_c", 8000)];
  await see(live, "3 waiting, oldest first");
  assert.equal(await live.title(), "(3) Inbox · Writgate");

  const plain = await open({ javaScriptEnabled: false });
  await logInWithKey(plain);
  await reachByKeyboard(plain, "Refund $60.00");
  await see(plain, "Untrusted text");
  await reachByKeyboard(plain, "Approve");
  await see(plain, "Writgate read the target back");

  // Enter in the note is a denial, never an approval.
  await plain.goto(`/proposals/${second.proposal_id}`);
  await plain.getByLabel("Note to the agent").fill("No");
  await plain.keyboard.press("Enter");
  await see(plain, "Denied by owner@example.com");
  assert.equal((await toldOf(second)).state, "denied");

  await live.goto(`/proposals/${third.proposal_id}`);
  const note = live.getByLabel("Note to the agent");
  await note.fill("Half a thought");
  for (let polls = 0; polls < 2; polls++) await live.waitForResponse(live.url());
  assert.equal(await note.inputValue(), "Half a thought");
  await decideElsewhere(third.proposal_id, "deny");
  await see(live, "Denied by owner@example.com");
  assert.equal(await live.getByRole("button", { name: "Approve" }).count(), 0);
});
