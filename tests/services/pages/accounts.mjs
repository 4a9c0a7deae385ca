// Gitea is the provider of the pages' login, of the actor's token and of the linked account, and the target.

import assert from "node:assert/strict";
import { play, press, scene, see } from "./browser.mjs";

const { gitea, password, client, harness } = scene;

/** What an agent's harness does: it logs its user in, and keeps the token that names them. */
async function tokenOf(page) {
  const asked = { client_id: client.client_id, redirect_uri: harness };
  const query = new URLSearchParams({ ...asked, response_type: "code", scope: "openid email", state: "s" });
  const reply = await page.request.get(`${gitea}/login/oauth/authorize?${query}`, { maxRedirects: 0 });
  const code = new URL(reply.headers().location).searchParams.get("code");
  const form = { ...asked, grant_type: "authorization_code", code, client_secret: client.client_secret };
  return (await (await page.request.post(`${gitea}/login/oauth/access_token`, { form })).json()).id_token;
}

async function openIssue(token, title) {
  const params = { repository: "bot/app", title, body: "Seen twice", labels: [] };
  const reply = await fetch(`${scene.agents}/v1/proposals?wait=45`, {
    method: "POST",
    headers: { authorization: `Bearer ${scene.agentKey}`, "writgate-actor": token },
    body: JSON.stringify({ action: "ticket.create", params, reason: "A test" }),
  });
  return reply.json();
}

await play(async (open) => {
  async function logIn(name) {
    const page = await open();
    await page.goto("/accounts");
    await page.getByRole("link", { name: "Continue with single sign-on" }).click();
    await page.locator("[name=user_name]").fill(name);
    await page.locator("[name=password]").fill(password);
    await press(page, "Sign In");
    await press(page, "Authorize Application");
    await see(page, "Not linked");
    return [page, await tokenOf(page)];
  }
  async function link(page) {
    await press(page, "Link my account");
    await press(page, "Authorize Application");
    await see(page, "Your account for gitea is linked");
  }

  const [ann, hers] = await logIn("ann");
  const refused = await openIssue(hers, "Before");
  assert.equal(refused.code, "not-linked", refused.message);
  assert.ok(refused.message.includes(`${scene.people}/accounts`), refused.message);
  await link(ann);
  await see(ann, /just now, as ann/);
  await ann.setViewportSize({ width: 340, height: 640 });
  assert.equal(await ann.evaluate("document.documentElement.scrollWidth"), 340);
  const opened = await openIssue(hers, "By Ann");
  assert.equal(opened.state, "executed", opened.message);

  // He is no collaborator, so Gitea hides the repository from him.
  const [bob, his] = await logIn("bob");
  await link(bob);
  assert.equal((await openIssue(his, "By Bob")).code, "repository-not-found");

  await press(ann, "Unlink");
  await see(ann, "is unlinked");
  assert.equal((await openIssue(hers, "After")).code, "not-linked");
});
