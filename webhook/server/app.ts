import express, { type ErrorRequestHandler, type Express, type RequestHandler } from "express";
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
  const app = express().disable("x-powered-by");

  const checkRequest: RequestHandler = async (request, _response, next) => {
    await checkCaller(request);
    if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? "")) {
      throw new RefusedRequest("not_json", "the Content-Type must be application/json");
    }
    next();
  };

  // Not express.json(): it would round 64-bit integers, and so change their hash.
  app.post(REVIEW_PATH, checkRequest, bodyReader(), async (request, response) => {
    const answer = await admit(parseReview(request.body ?? Buffer.alloc(0)));
    response.setHeader("Content-Type", "application/json").end(answer);
  });

  app.use(() => {
    throw new RefusedRequest("not_found", `only POST ${REVIEW_PATH} is served here`);
  });

  const refuse: ErrorRequestHandler = (error, request, response, _next) => {
    // Nobody is left to answer: the caller disconnected, or timed out.
    if (request.socket.destroyed) return;
    const refusal = error instanceof RefusedRequest ? error : new RefusedRequest("malformed", "unreadable request");
    metrics.refusals.inc({ reason: refusal.reason });
    log.warn({ reason: refusal.reason, error, from: request.socket.remoteAddress }, "refused a request");
    // The connection stays open: closing it while the caller still sends could reset it before this answer is read.
    response.status(refusal.status).type("text").end(`${refusal.message}\n`);
  };
  return app.use(refuse);
}
