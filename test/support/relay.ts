import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { parse, stringify } from "yaml";

/** A TCP relay in front of a kubeconfig's API server, for breaking connections the ways that networks do. */
export async function startRelay(kubeconfigPath) {
  const config = parse(readFileSync(kubeconfigPath, "utf8"));
  const target = new URL(config.clusters[0].cluster.server);
  const links = new Set<{ silence: () => void; cut: () => void }>();
  let opened = 0;
  let refusing = false;

  const server = createServer((client) => {
    if (refusing) return void client.resetAndDestroy();
    opened++;
    const upstream = connect(Number(target.port), target.hostname);
    const link = {
      silence() {
        client.unpipe(upstream).resume();
        upstream.unpipe(client).off("close", link.cut).resume();
      },
      cut() {
        links.delete(link);
        client.destroy();
        upstream.destroy();
      },
    };
    links.add(link);
    for (const socket of [client, upstream])
      socket
        .setNoDelay()
        .on("error", () => {})
        .on("close", link.cut);
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");

  const { port } = server.address();
  config.clusters[0].cluster.server = `https://127.0.0.1:${port}`;
  const kubeconfig = `${kubeconfigPath}.relay-${port}`;
  writeFileSync(kubeconfig, stringify(config), { mode: 0o600 });

  const reset = () => {
    for (const link of links) link.cut();
  };
  return {
    /** A kubeconfig that leads through the relay. */
    kubeconfig,
    connectionsOpened: () => opened,
    connectionsOpen: () => links.size,
    reset,
    /** The open connections stay open and carry nothing more. New ones work. */
    silence() {
      for (const link of links) link.silence();
    },
    /** Cuts everything, until the returned function is called. */
    partition() {
      refusing = true;
      reset();
      return () => {
        refusing = false;
      };
    },
    close() {
      reset();
      server.close();
    },
  };
}
