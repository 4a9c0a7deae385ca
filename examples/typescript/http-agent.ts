// Proposes a refund with the client package, and follows it to its end.
//
//     (cd ../../clients/typescript && npm install) && npm install
//     WRITGATE_KEY=wga_... node http-agent.ts ch_123 9000

import { Writgate } from "writgate";

const [charge, amount] = process.argv.slice(2);
const gate = new Writgate();

let outcome = await gate.propose({
  action: "billing.refund.issue",
  params: { charge, amount: Number(amount) },
  reason: "The parcel arrived broken",
});
if (outcome.waiting) {
  console.log(`${outcome.state}: ${outcome.message}`);
  outcome = await gate.wait(outcome);
}
console.log(`${outcome.state}: ${outcome.message}`);
process.exitCode = outcome.executed ? 0 : 1;
