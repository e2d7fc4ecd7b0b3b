import { once } from "node:events";
import { createServer } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { reservePorts } from "../../../../sandbox/runtime/ports.ts";

function closedAfterTest() {
  const server = createServer();
  onTestFinished(() => void server.close());
  return server;
}

it("never reserves one port twice, though nothing listens on it yet", async () => {
  // So many that some are bound to pick the same block.
  const blocks = await Promise.all(Array.from({ length: 150 }, () => reservePorts(closedAfterTest(), ["a", "b"])));
  expect(new Set(blocks.flatMap(Object.values)).size).toBe(450);
  await once(closedAfterTest().listen(blocks[0].b, "127.0.0.1"), "listening");
});
