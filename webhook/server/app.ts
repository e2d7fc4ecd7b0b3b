import express, { type ErrorRequestHandler, type Express } from "express";
import { REVIEW_PATH } from "../../shared/service/webhook-configuration.ts";
import type { Admit } from "../admission/admit.ts";
import { RefusedRequest } from "../admission/refused-request.ts";
import { parseReview } from "../admission/review.ts";
import type { WebhookContext } from "../runtime/context.ts";
import { bodyReader } from "./body.ts";
import type { CallerCheck } from "./callers.ts";

interface AppParts extends Pick<WebhookContext, "metrics" | "log"> {
  admit: Admit;
  checkCaller: CallerCheck;
}

export function createApp({ admit, checkCaller, metrics, log }: AppParts): Express {
  const readBody = bodyReader();
  const app = express().disable("x-powered-by");

  // express.json() would round 64-bit integers, and with res.json() would cost a fifth of the throughput.
  app.post(REVIEW_PATH, async (request, response) => {
    await checkCaller(request);
    if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? "")) {
      throw new RefusedRequest("not_json", "the Content-Type must be application/json");
    }
    const answer = await admit(parseReview(await readBody(request)));
    response.setHeader("Content-Type", "application/json").end(answer);
  });

  app.use(() => {
    throw new RefusedRequest("not_found", `only POST ${REVIEW_PATH} is served here`);
  });

  const refuse: ErrorRequestHandler = (error, request, response, _next) => {
    // The caller has hung up, or was hung up on for being slow.
    if (request.socket.destroyed) return;
    const refusal = error instanceof RefusedRequest ? error : new RefusedRequest("malformed", "unreadable request");
    metrics.refusals.inc({ reason: refusal.reason });
    log.warn({ reason: refusal.reason, error, from: request.socket.remoteAddress }, "refused a request");
    // What is left of the body is discarded as it comes. To close on it could cost the caller this answer.
    response.status(refusal.status).type("text").end(`${refusal.message}\n`);
  };
  return app.use(refuse);
}
