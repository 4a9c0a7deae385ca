// Connects the official MCP client knowing only the gate's URL, plays its user's browser at the
// provider, proposes a refund, and prints the proposal's id.
//
//   node login.mjs MCP_URL REDIRECT_URI LOGIN CHARGE

import assert from "node:assert/strict";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [gate, redirectUrl, login, charge] = process.argv.slice(2);

/** Follows redirects and sends the provider's forms, until it is sent back with a code. */
async function browse(url) {
  const cookies = new Map();
  let request = {};
  while (!url.href.startsWith(redirectUrl)) {
    const cookie = [...cookies.values()].join("; ");
    const reply = await fetch(url, { ...request, redirect: "manual", headers: { cookie } });
    for (const [pair] of reply.headers.getSetCookie().map((line) => line.split(";"))) cookies.set(pair.split("=")[0], pair);
    const page = await reply.text();
    const prompt = page.match(/name="prompt" value="(\w+)"/)?.[1];
    assert.ok(prompt || reply.headers.has("location"), page);
    request = prompt ? { method: "POST", body: new URLSearchParams({ prompt, login, password: "any" }) } : {};
    url = new URL(reply.headers.get("location") ?? url, url);
  }
  return url.searchParams.get("code") ?? assert.fail(url.href);
}

const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: { redirect_uris: [redirectUrl] },
  clientInformation: () => ({ client_id: "desktop" }),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  redirectToAuthorization: (url) => void (kept.authorization = url),
};
const transport = () => new StreamableHTTPClientTransport(new URL(gate), { authProvider });
const newClient = () => new Client({ name: "login", version: "1" });

const first = transport();
await assert.rejects(newClient().connect(first), UnauthorizedError);
assert.equal(kept.authorization.searchParams.get("resource"), gate);
await first.finishAuth(await browse(kept.authorization));

const client = newClient();
await client.connect(transport());
const proposal = { action: "billing.refund.issue", params: { charge, amount: 100 }, reason: "A test" };
const { structuredContent } = await client.callTool({ name: "propose_action", arguments: proposal });
console.log(structuredContent.proposal_id);
await client.close();
