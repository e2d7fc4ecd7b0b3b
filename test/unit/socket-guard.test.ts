import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { run, scratchFolder } from "../support/run.ts";

// 127.0.0.2 is this test's own listener, left off the guard's list. Only Linux answers on that address.
it.runIf(process.platform === "linux")(
  "stops a child process from connecting off the list, and records it",
  async () => {
    let connections = 0;
    const server = createServer(() => connections++);
    await once(server.listen(0, "127.0.0.2"), "listening");
    onTestFinished(() => void server.close());
    const log = join(scratchFolder(), "refusals");

    const script = `fetch("http://127.0.0.2:${server.address().port}").catch((error) => console.log(error.cause.message))`;
    const { stdout } = await run(process.execPath, ["-e", script], { env: { SOCKET_GUARD_LOG: log } });
    expect(stdout).toBe("socket guard: refused to connect to 127.0.0.2\n");
    expect(readFileSync(log, "utf8")).toContain("127.0.0.2");
    expect(connections).toBe(0);
  },
);
