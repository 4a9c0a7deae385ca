// The packed client against the real binary, which test_node_and_examples.py starts.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { NoAnswer, NotExecuted, Refused, Writgate } from "writgate";
import type { Change, Outcome, Proposal } from "writgate";

const env = (name: string) => process.env[name] ?? "";
const gate = new Writgate();
const newCharge = () => `ch_${randomUUID().replaceAll("-", "")}`;

function refund(charge: string, amount: unknown = 5, more: object = {}): Proposal {
  return { action: "billing.refund.issue", params: { charge, amount, ...more }, reason: "Broken" };
}

async function writes(charge: string): Promise<number[]> {
  const reply = await fetch(`${env("TARGET_URL")}/writes`);
  const all = (await reply.json()) as { charge: string; amount: number }[];
  return all.filter((write) => write.charge === charge).map((write) => write.amount);
}

async function decide(outcome: Outcome, how: "approve" | "deny"): Promise<void> {
  const among = outcome.proposalId ? "proposals" : "batches";
  const reply = await fetch(`${env("PEOPLE_URL")}/v1/${among}/${outcome.id ?? ""}/${how}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${env("OWNER_KEY")}` },
    body: JSON.stringify(how === "approve" ? { intent_hash: outcome.raw.intent_hash } : {}),
  });
  assert.equal(reply.status, 200, await reply.text());
}

/** A client whose first requests meet these faults. `lose` passes one on, and drops its reply. */
function faulty(faults: ("lose" | Response)[], retryForMs = 30_000) {
  const seen: { at: number; body: unknown }[] = [];
  const between: typeof fetch = async (url, request) => {
    seen.push({ at: performance.now(), body: request?.body });
    const fault = faults.shift();
    if (fault instanceof Response) return fault;
    const reply = await fetch(url, request);
    if (!fault) return reply;
    await reply.text();
    throw new TypeError("fetch failed");
  };
  return { seen, gate: new Writgate({ fetch: between, retryForMs }) };
}

function refusal(status: number, code: string, retryAfter = ""): Response {
  return Response.json({ code, message: "No" }, { status, headers: { "Retry-After": retryAfter } });
}

await test("no other state passes for executed", async () => {
  const cases = {
    accepted: refund(newCharge(), 5, { note: "Sorry" }),
    denied: refund("ch_blocked"),
    failed: refund("ch_closed"),
    unconfirmed: refund("ch_silent"),
    pending: refund(newCharge(), 2000),
  };
  for (const [state, proposal] of Object.entries(cases)) {
    const timeoutMs = state === "pending" ? 1500 : Infinity;
    await assert.rejects(
      gate.execute(proposal, { timeoutMs }),
      (error) =>
        error instanceof NotExecuted && error.outcome.state === state && !error.outcome.executed,
    );
  }
  assert.deepEqual((await gate.execute(refund(newCharge(), 5n))).observed, { amount: 5 });
});

await test("a state of the future, or a page that is not the gate's, is no success", async () => {
  const answer = { state: "done", executed: true, final: true, code: "ok", message: "Done" };
  const { gate } = faulty([Response.json(answer), new Response("<h1>Log in</h1>")]);
  const outcome = await gate.propose(refund("ch_1"));
  assert.deepEqual([outcome.state, outcome.executed, outcome.raw.state], ["unknown", false, "done"]);
  await assert.rejects(gate.propose(refund("ch_1")), NoAnswer);
});

await test("it waits for a person, until it is aborted", async () => {
  const charge = newCharge();
  const pending = await gate.propose(refund(charge, 2000));
  const signal = AbortSignal.timeout(200);
  await assert.rejects(gate.wait(pending, { signal }), { name: "TimeoutError" });
  assert.deepEqual(await writes(charge), []);
  const [outcome] = await Promise.all([gate.wait(pending), decide(pending, "approve")]);
  assert.ok(outcome.executed);
  assert.deepEqual(await writes(charge), [2000]);
  await assert.rejects(gate.withdraw(pending), { code: "not-pending" });
});

await test("a withdrawal outlasts a lost reply", async () => {
  const pending = await gate.propose(refund(newCharge(), 2000));
  assert.equal((await faulty(["lose"]).gate.withdraw(pending)).code, "withdrawn");
});

await test("lost replies write once, and read as first news", async () => {
  const charge = newCharge();
  const { gate, seen } = faulty(["lose", new Response("", { status: 502 }), "lose"]);
  const outcome = await gate.propose(refund(charge));
  assert.deepEqual([outcome.executed, outcome.duplicate], [true, false]);
  assert.deepEqual([seen.length, new Set(seen.map((each) => each.body)).size], [4, 1]);
  assert.deepEqual(await writes(charge), [5]);
  // The gate would take a call with no key for a repeat.
  await gate.execute(refund(charge));
  assert.deepEqual(await writes(charge), [5, 5]);
});

await test("a refusal after a lost reply is no answer", async () => {
  const charge = newCharge();
  const between = faulty(["lose", refusal(401, "unauthenticated")]);
  const error = await between.gate.propose(refund(charge)).catch((error: unknown) => error);
  assert.ok(error instanceof NoAnswer);
  const again = await gate.propose({ ...refund(charge), idempotencyKey: error.idempotencyKey });
  assert.deepEqual([again.executed, again.duplicate, await writes(charge)], [true, true, [5]]);
});

await test("Retry-After is obeyed, and retries end", async () => {
  for (const [status, code, kind] of [
    [429, "too-many-runs", Refused],
    [503, "overloaded", NoAnswer],
  ] as const) {
    const soon = faulty([refusal(status, code, "1")]);
    await soon.gate.execute(refund(newCharge()));
    assert.ok(soon.seen[1].at - soon.seen[0].at > 990);
    const late = faulty([refusal(status, code, "Fri, 01 Jan 2100 00:00:00 GMT")]);
    await assert.rejects(late.gate.propose(refund("ch_1")), kind);
    assert.equal(late.seen.length, 1);
  }
  const down = faulty(
    Array.from({ length: 50 }, () => refusal(503, "overloaded")),
    500,
  );
  await assert.rejects(down.gate.propose(refund("ch_1")), NoAnswer);
  assert.ok(down.seen.length > 1 && down.seen.length < 8);
});

await test("a user's token is passed on", async () => {
  const acting = new Writgate({ actorToken: () => "a.b.c" });
  await assert.rejects(acting.propose(refund("ch_1")), /not set up to pass one on/);
});

await test("mistakes are named", async () => {
  await assert.rejects(
    gate.propose(refund("ch_1", 0)),
    (error) => error instanceof Refused && error.fields[0].field === "amount",
  );
  await assert.rejects(gate.propose(refund("ch_1", NaN)), /`amount` is NaN/);
  await assert.rejects(gate.propose({ ...refund("ch_1"), idempotencyKey: "" }), /empty/);
  await assert.rejects(gate.get("../actions"), { code: "not-found" });
  const unknown = await gate.wait(await gate.propose({ ...refund("ch_1"), action: "refnd" }));
  assert.deepEqual([unknown.state, unknown.proposalId], ["denied", null]);
  assert.throws(() => new Writgate({ key: "wga_one\nwga_two" }), /one line/);

  const keys = [env("WRITGATE_KEY"), "wga_revoked"];
  const rotating = new Writgate({ key: () => keys.shift() ?? "" });
  assert.equal((await rotating.actions())[0].name, "billing.refund.issue");
  await assert.rejects(rotating.actions(), { code: "unauthenticated" });
});

await test("a batch runs once through lost replies, and a part of one is no success", async () => {
  const [charge, reason] = [newCharge(), "Broken"];
  const steps = [refund(charge), refund(newCharge(), 6)];
  const done = await faulty(["lose", "lose"]).gate.executeBatch({ steps, reason });
  assert.deepEqual([done.id, done.proposalId, done.duplicate], [done.batchId, null, false]);
  assert.deepEqual(await writes(charge), [5]);
  assert.deepEqual((await gate.get(done.steps[1])).observed, { amount: 6 });

  const broken = { steps: [refund(newCharge()), refund("ch_closed"), refund(charge)], reason };
  const error = await gate.executeBatch(broken).catch((error: unknown) => error);
  assert.ok(error instanceof NotExecuted);
  assert.deepEqual(
    [error.outcome.code, ...error.outcome.steps.map((step) => step.state)],
    ["partly-done", "executed", "failed", "denied"],
  );
});

await test("a batch is awaited and withdrawn by its id", async () => {
  const batch = { steps: [refund(newCharge(), 2000), refund(newCharge())], reason: "Broken" };
  assert.equal((await gate.withdraw((await gate.proposeBatch(batch)).id ?? "")).code, "withdrawn");
  const pending = await gate.proposeBatch(batch);
  const [outcome] = await Promise.all([gate.wait(pending.id ?? ""), decide(pending, "approve")]);
  assert.ok(outcome.executed);
});

await test("an undo waits for a person, and is asked once", async () => {
  const reserve = (charge: string) => ({ ...refund(charge), action: "billing.reserve.set" });
  const [alone, first] = [newCharge(), newCharge()];
  const steps = [reserve(first), reserve(newCharge())];
  for (const [charge, done] of [
    [alone, await gate.execute(reserve(alone))],
    [first, await gate.executeBatch({ steps, reason: "Disputed" })],
  ] as const) {
    const undo = await faulty(["lose"]).gate.undo(done, { reason: "Settled" });
    assert.deepEqual([undo.state, undo.duplicate, await writes(charge)], ["pending", false, [5]]);
    assert.equal((undo.steps.at(-1) ?? undo).undoes, (done.steps.at(0) ?? done).id);
    await decide(undo, "approve");
    assert.ok((await gate.wait(undo)).executed);
    const since = await gate.get(done);
    assert.equal((since.steps.at(0) ?? since).undoneBy, (undo.steps.at(-1) ?? undo).id);
    assert.deepEqual(await writes(charge), [5, 0]);
    const { proposals } = await gate.proposals();
    assert.equal(proposals.filter((each) => each.params.charge === charge).length, 2);
  }
  await assert.rejects(gate.undo(await gate.execute(refund(newCharge()))), { code: "cannot-undo" });
});

await test("it fits into low caps", async () => {
  const gate = new Writgate({ url: env("TIGHT_URL"), key: env("TIGHT_KEY") });
  await Promise.all([1, 2, 3].map(() => gate.execute(refund(newCharge()))));
  const pending = await gate.propose(refund(newCharge(), 2000));
  const waits = await Promise.all([1, 2, 3].map(() => gate.wait(pending, { timeoutMs: 1200 })));
  assert.ok(waits.every((outcome) => outcome.state === "pending"));
});

await test("it lists, and follows across connections that break", async () => {
  const [charge, note] = [newCharge(), "é ✓"];
  const made = [];
  for (const amount of [2000, 2001, 2002]) {
    made.push(await gate.propose(refund(charge, amount, { note })));
  }
  const paged = new Writgate({
    fetch: (url, request) => fetch((url as string).replace("limit=3", "limit=2"), request),
  });
  const listing = await paged.proposals({ state: "pending", limit: 3 });
  const amounts = listing.proposals.map((each) => each.params.amount);
  assert.deepEqual(amounts, [2002, 2001, 2000]);
  for (const outcome of made) await decide(outcome, "deny");

  // Each connection gives one byte at a time, and breaks inside its second proposal.
  let connections = 0;
  const breaking: typeof fetch = async (url, request) => {
    connections += 1;
    const reply = await fetch(url, request);
    async function* bytes() {
      let text = "";
      for await (const chunk of reply.body as AsyncIterable<Uint8Array>) {
        for (const byte of chunk) {
          text += String.fromCharCode(byte);
          if (text.split('"message"').length > 2) return;
          yield Uint8Array.of(byte);
        }
      }
    }
    return new Response(ReadableStream.from(bytes()), { headers: reply.headers });
  };
  const changes: Change[] = [];
  for await (const change of new Writgate({ fetch: breaking }).follow({ after: listing.cursor })) {
    if (change.proposal.params.charge === charge && changes.push(change) === 3) break;
  }
  assert.deepEqual(
    changes.map(({ proposal }) => [proposal.proposalId, proposal.state, proposal.params.note]),
    made.map((outcome) => [outcome.proposalId, "denied", note]),
  );
  assert.ok(connections >= 3);

  await assert.rejects(gate.follow({ after: "yesterday" }).next(), { code: "invalid-cursor" });
  const endless = async () => {
    for await (const change of gate.follow({ signal: AbortSignal.timeout(200) })) {
      assert.notEqual(change.proposal.params.charge, charge);
    }
  };
  await assert.rejects(endless, { name: "TimeoutError" });
});
