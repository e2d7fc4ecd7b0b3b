// A webhook that allows everything, written the usual way for express. It ends with its parent.
import { once } from "node:events";
import { createServer } from "node:https";
import express from "express";

const app = express().post("/stamp", express.json({ limit: "24mb" }), ({ body }, response) => {
  response.json({ apiVersion: body.apiVersion, kind: body.kind, response: { uid: body.request.uid, allowed: true } });
});

process.on("disconnect", () => process.exit());
const [pair] = await once(process, "message");
const server = createServer({ ...pair, keepAliveTimeout: 120_000 }, app);
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
