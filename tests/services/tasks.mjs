// Proposes refunds as tasks with an official MCP client, and plays the person who decides.
//
//   node tasks.mjs (core | extension) (http | stdio) CHARGE FIRST_AMOUNT

import assert from "node:assert/strict";

const [dialect, transport, charge, firstAmount] = process.argv.slice(2);
const { WRITGATE_URL, WRITGATE_KEY, PEOPLE_URL, PERSON_KEY, PATH } = process.env;
const info = { name: "tasks", version: "1" };

function connection({ StreamableHTTPClientTransport, StdioClientTransport }) {
  const headers = { authorization: `Bearer ${WRITGATE_KEY}` };
  return transport === "stdio"
    ? new StdioClientTransport({ command: "writgate", args: ["mcp"], env: { WRITGATE_URL, WRITGATE_KEY, PATH } })
    : new StreamableHTTPClientTransport(new URL("/mcp", WRITGATE_URL), { requestInit: { headers } });
}

async function asPerson(path, body) {
  const request = { headers: { authorization: `Bearer ${PERSON_KEY}` }, ...(body && { method: "POST", body: JSON.stringify(body) }) };
  return (await fetch(`${PEOPLE_URL}/v1/proposals/${path}`, request)).json();
}

async function pending(id) {
  for (;;) {
    const shown = await asPerson(`${id}?wait=0.1`);
    if (shown.state !== "planning") return shown;
  }
}

/** Revision 2025-11-25. The client learns from the tool list that the call can be a task. */
async function core() {
  const { Client } = await import("@modelcontextprotocol/sdk/client/index.js");
  const client = new Client(info);
  await client.connect(
    connection({
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
      ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
    }),
  );
  const { tasks } = client.experimental;
  const start = async (call) => {
    const messages = tasks.callToolStream(call);
    const { value: created } = await messages.next();
    assert.equal(created.type, "taskCreated", created.error);
    assert.equal((await tasks.listTasks()).tasks[0].taskId, created.task.taskId);
    return { id: created.task.taskId, result: async () => (await Array.fromAsync(messages)).at(-1).result };
  };
  return { client, start, get: (id) => tasks.getTask(id), cancel: (id) => tasks.cancelTask(id) };
}

async function extension() {
  const library = await import("@modelcontextprotocol/client");
  const { TasksClientExtension } = await import("@modelcontextprotocol/client/ext/tasks");
  const tasks = new TasksClientExtension();
  const client = new library.Client(info, { extensions: [tasks], versionNegotiation: { mode: "auto" } });
  await client.connect(connection({ ...library, ...(await import("@modelcontextprotocol/client/stdio")) }));
  const start = async (call) => {
    const { kind, task } = await tasks.callTool(call);
    assert.equal(kind, "task");
    return { id: task.taskId, result: async () => (await tasks.waitFor(task.taskId)).result };
  };
  return { client, start, get: (id) => tasks.get(id), cancel: (id) => tasks.cancel(id) };
}

const { client, start, get, cancel } = await { core, extension }[dialect]();
await client.listTools();
const propose = (offset) =>
  start({
    name: "propose_action",
    arguments: { action: "billing.refund.issue", params: { charge, amount: Number(firstAmount) + offset }, reason: "A test" },
  });

const approved = await propose(0);
const { intent_hash, round } = await pending(approved.id);
assert.equal((await get(approved.id)).status, "working");
await asPerson(`${approved.id}/approve`, { intent_hash, round });
assert.equal((await approved.result()).structuredContent.executed, true);

const denied = await propose(1);
await pending(denied.id);
await asPerson(`${denied.id}/deny`, { note: "Ask for a photo" });
const denial = await denied.result();
assert.equal(denial.isError, true);
assert.match(denial.content[0].text, /^DENIED.*Ask for a photo/s);

const cancelled = await propose(2);
await pending(cancelled.id);
await cancel(cancelled.id);
assert.equal((await get(cancelled.id)).status, "cancelled");
assert.equal((await asPerson(cancelled.id)).code, "withdrawn");
await client.close();
