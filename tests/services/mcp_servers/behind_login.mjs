// An MCP server of the official SDK that takes only a provider's tokens, and notes who wrote what.
//
//   node behind_login.mjs PORT ISSUER

import { createRequire } from "node:module";

// Unlike `import`, it looks in NODE_PATH.
const require = createRequire(import.meta.url);
const sdk = (name) => require(`@modelcontextprotocol/sdk/server/${name}.js`);
const [express, { z }, { createRemoteJWKSet, jwtVerify }] = ["express", "zod", "jose"].map(require);

const [port, issuer] = process.argv.slice(2);
const url = new URL(`http://127.0.0.1:${port}/notes`);
const oauthMetadata = await (await fetch(`${issuer}/.well-known/openid-configuration`)).json();
const keys = createRemoteJWKSet(new URL(oauthMetadata.jwks_uri));

// The provider's tokens last a second, so that they are refreshed. A busy machine needs longer.
const LENIENCE = 600;
async function verifyAccessToken(token) {
  const { payload } = await jwtVerify(token, keys, { issuer, audience: url.href, clockTolerance: LENIENCE });
  return { token, clientId: payload.client_id, scopes: payload.scope.split(" "), expiresAt: payload.exp + LENIENCE, extra: payload };
}

const [notes, tokens, sessions] = [[], new Set(), new Map()];
async function newSession(owner) {
  const server = new (sdk("mcp").McpServer)({ name: "notes", version: "1" });
  server.registerTool("page_someone", { inputSchema: { text: z.string().max(100) } }, ({ text }, { authInfo }) => {
    notes.push(`${authInfo.extra.sub}: ${text}`);
    return { content: [] };
  });
  const transport = new (sdk("streamableHttp").StreamableHTTPServerTransport)({
    sessionIdGenerator: () => crypto.randomUUID(),
    onsessioninitialized: (id) => sessions.set(id, { owner, transport }),
  });
  await server.connect(transport);
  return { owner, transport };
}

const { mcpAuthMetadataRouter, getOAuthProtectedResourceMetadataUrl } = sdk("auth/router");
const app = express();
app.use(mcpAuthMetadataRouter({ oauthMetadata, resourceServerUrl: url, scopesSupported: ["propose"] }));
app.get("/seen", (_, response) => response.json({ notes, tokens: tokens.size }));
const resourceMetadataUrl = getOAuthProtectedResourceMetadataUrl(url);
const login = sdk("auth/middleware/bearerAuth").requireBearerAuth({ verifier: { verifyAccessToken }, resourceMetadataUrl });
app.all(url.pathname, login, async (request, response) => {
  const user = request.auth.extra.sub;
  tokens.add(request.auth.token);
  const session = sessions.get(request.headers["mcp-session-id"]) ?? (await newSession(user));
  if (session.owner !== user) return response.sendStatus(403);
  return session.transport.handleRequest(request, response);
});
app.listen(Number(port), "127.0.0.1");
