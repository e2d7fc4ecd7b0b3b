import {
  createDefaultHttpClient,
  createHttpHeaders,
  createPipelineRequest,
  type PipelinePolicy,
} from "@azure/core-rest-pipeline";
import * as z from "zod";
import { type Clock, MINUTE, SECOND } from "../util/clock.ts";
import { messageOf } from "../util/errors.ts";
import { isRecord } from "../util/json.ts";
import { bodyOf, isAboutVms } from "./policies.ts";

interface TokenServer {
  url: string;
  scope: string;
  userAgent: string;
}

const time = z.string().transform(Date.parse).pipe(z.number());
const reply = z.object({ token: z.string().min(1), expireson: time, refreshon: time.optional().catch(undefined) });

/** AKS's shared galleries belong to Microsoft's tenant, so a write to a VM needs a second token, from there. */
export function auxiliaryTokenPolicy(server: TokenServer, clock: Clock): PipelinePolicy {
  let held: { token: string; renewAt: number; expiresAt: number } | undefined;
  let renewal: Promise<string> | undefined;

  async function renew(): Promise<string> {
    try {
      const { token, expireson: expiresAt, refreshon = 0 } = await fetchToken(server);
      // Go writes a time that was never set as the year 1.
      held = { token, expiresAt, renewAt: Math.min(refreshon > 0 ? refreshon : expiresAt, expiresAt - 5 * MINUTE) };
      return token;
    } catch (error) {
      if (held && clock.now() < held.expiresAt) return held.token;
      throw new Error(`no token for the shared gallery from SIG_ACCESS_TOKEN_SERVER_URL: ${messageOf(error)}`);
    } finally {
      renewal = undefined;
    }
  }

  function currentToken(): string | Promise<string> {
    if (held && clock.now() < held.renewAt) return held.token;
    renewal ??= renew();
    return renewal;
  }

  return {
    name: "auxiliary-token",
    async sendRequest(request, next) {
      // Reads and deletes link to no image, and must go on working while the token server is down.
      if (isAboutVms(request) && ["PUT", "PATCH"].includes(request.method)) {
        request.headers.set("x-ms-authorization-auxiliary", `Bearer ${await currentToken()}`);
      }
      return next(request);
    },
  };
}

async function fetchToken({ url, scope, userAgent }: TokenServer) {
  const target = new URL(url);
  target.searchParams.set("scope", scope);
  const headers = createHttpHeaders({ "User-Agent": userAgent });
  const response = await createDefaultHttpClient().sendRequest(
    createPipelineRequest({ url: target.href, headers, timeout: 10 * SECOND, allowInsecureConnection: true }),
  );
  if (response.status !== 200) throw new Error(`it answered ${response.status}`);
  const body = bodyOf(response);
  const fields = Object.entries(isRecord(body) ? body : {}).map(([key, value]) => [key.toLowerCase(), value]);
  const { data } = reply.safeParse(Object.fromEntries(fields));
  if (!data) throw new Error("its answer lacks Token or ExpiresOn");
  return data;
}
