// Proposes a refund over MCP, and follows it to its end.
//
//     (cd ../../clients/typescript && npm install) && npm install
//     WRITGATE_KEY=wga_... node mcp-agent.ts ch_123 9000 [--stdio]
//
// A real agent hands the tool list to its model, and the model makes these calls.

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

interface Answer {
  executed: boolean;
  state?: string;
  final?: boolean;
  proposal_id?: string;
}

const url = process.env.WRITGATE_URL ?? "http://127.0.0.1:8787";
const key = process.env.WRITGATE_KEY ?? "";
const [charge, amount, option] = process.argv.slice(2);

const transport =
  option === "--stdio"
    ? new StdioClientTransport({
        command: "writgate",
        args: ["mcp"],
        env: { WRITGATE_URL: url, WRITGATE_KEY: key },
      })
    : new StreamableHTTPClientTransport(new URL(`${url}/mcp`), {
        requestInit: { headers: { Authorization: `Bearer ${key}` } },
      });
const client = new Client(
  { name: "refund-example", version: "1.0.0" },
  { versionNegotiation: { mode: "auto" } },
);

async function call(name: string, args: Record<string, unknown>): Promise<Answer> {
  const result = await client.callTool({ name, arguments: args });
  for (const block of result.content) {
    if (block.type === "text") console.log(`${block.text}\n`);
  }
  return result.structuredContent as Answer;
}

await client.connect(transport);
try {
  const names = (await client.listTools()).tools.map((tool) => tool.name).join(", ");
  console.log(`MCP ${String(client.getNegotiatedProtocolVersion())}: ${names}\n`);

  let answer = await call("propose_action", {
    action: "billing.refund.issue",
    params: { charge, amount: Number(amount) },
    reason: "The parcel arrived broken",
  });
  while (answer.final === false) {
    answer = await call("check_proposal", { proposal_id: answer.proposal_id, wait_seconds: 30 });
  }
  // `accepted` is all that can be known of a write that no read can show, such as a mail.
  process.exitCode = answer.executed || answer.state === "accepted" ? 0 : 1;
} finally {
  await client.close();
}
