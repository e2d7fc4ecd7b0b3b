import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { request as forward } from "node:https";
import { parse, stringify } from "yaml";
import { clusterAuthority, loadKubeConfig } from "../../shared/kube/config.ts";

/**
 * A proxy for a program that logs in by token. When a write to a claim or a Node has been stored, it keeps the answer
 * back and calls `onWrite`, so that a test can kill the program at exactly that point.
 */
export async function startTripwire(kubeconfigPath, onWrite) {
  const config = parse(readFileSync(kubeconfigPath, "utf8"));
  const { server: target } = config.clusters[0].cluster;
  const ca = clusterAuthority(loadKubeConfig({ kubeconfig: kubeconfigPath, env: {} }));

  const server = createServer((request, response) => {
    const { method, url, headers } = request;
    const [, object] = /\/((?:nodeclaims|nodes)\/[^?]+)/.exec(url) ?? [];
    const sent = forward(target + url, { method, headers, ca }, (answer) => {
      if (method !== "GET" && object && answer.statusCode < 300) return onWrite(`${method} ${object}`);
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      return answer.on("error", () => {}).pipe(response);
    });
    response.on("close", () => sent.destroy());
    request.pipe(sent.on("error", () => response.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  config.clusters[0].cluster.server = `http://127.0.0.1:${server.address().port}`;
  const kubeconfig = `${kubeconfigPath}.tripwire`;
  writeFileSync(kubeconfig, stringify(config), { mode: 0o600 });
  return { kubeconfig, close: () => server.close().closeAllConnections() };
}
