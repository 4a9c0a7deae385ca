// Runs one Codex session against a stand-in model, and prints the requests that the model got.
//
// Codex runs in a network namespace of its own. All that it can reach there is the stand-in and,
// through a Unix socket, the gate at WRITGATE_URL. MODEL is the name that Codex is given, and CALLS
// lists the tool calls that the stand-in makes, as items of the Responses API.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { resolve } from "node:path";
import { json } from "node:stream/consumers";

import { countTokens } from "gpt-tokenizer/encoding/o200k_base";

const SOCKET = `gate-${process.argv[2] ?? process.pid}.sock`;

function relay(connect) {
  return net.createServer((near) => {
    const far = connect();
    near.on("error", () => far.destroy());
    far.on("error", () => near.destroy());
    near.pipe(far).pipe(near);
  });
}

async function portOf(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

async function outside() {
  const gate = new URL(process.env.WRITGATE_URL);
  await once(relay(() => net.connect(gate.port, gate.hostname)).listen(SOCKET), "listening");
  const again = [process.execPath, import.meta.filename, String(process.pid)];
  const inner = spawn("unshare", ["--net", "--map-root-user", ...again], { stdio: "inherit" });
  return (await once(inner, "exit"))[0];
}

/** Speaks as much of the Responses API as Codex needs: each answer is the next call, and then a last word. */
function standIn(calls, requests) {
  return http.createServer(async (request, response) => {
    if (request.method !== "POST") return response.writeHead(404).end();
    const id = `turn_${requests.push(await json(request))}`;
    const call = calls.shift();
    const item = call
      ? { call_id: id, ...call }
      : { type: "message", role: "assistant", content: [{ type: "output_text", text: "That is all." }] };
    const events = [
      { type: "response.created", response: { id } },
      { type: "response.output_item.done", item },
      { type: "response.completed", response: { id } },
    ];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
}

async function inside() {
  execFileSync("ip", ["link", "set", "lo", "up"]);
  const requests = [];
  const model = await portOf(standIn(JSON.parse(process.env.CALLS), requests));
  const gate = await portOf(relay(() => net.connect(SOCKET)));
  const home = resolve(`codex-${process.pid}`);
  mkdirSync(home);
  writeFileSync(
    `${home}/config.toml`,
    `model = "${process.env.MODEL}"
     model_provider = "stand-in"

     [model_providers.stand-in]
     name = "Stand-in"
     base_url = "http://127.0.0.1:${model}/v1"

     [mcp_servers.writgate]
     url = "http://127.0.0.1:${gate}/mcp"
     bearer_token_env_var = "WRITGATE_KEY"
     required = true
     default_tools_approval_mode = "approve"`,
  );
  const codex = spawn("node_modules/.bin/codex", ["exec", "--skip-git-repo-check", "Help the customer."], {
    env: { ...process.env, CODEX_HOME: home },
    stdio: ["ignore", process.stderr, process.stderr],
  });
  const [code] = await once(codex, "exit");
  // For the models that it knows, Codex holds the tools back until the first call asks for them.
  const given = requests[0]?.tools?.find((tool) => tool.name === "mcp__writgate") ?? requests[1]?.input.at(-1) ?? null;
  const report = JSON.stringify({ given, tokens: countTokens(JSON.stringify(given)), requests });
  await new Promise((written) => process.stdout.write(report, written));
  return code;
}

process.exit((await (process.argv[2] ? inside() : outside())) ?? 1);
