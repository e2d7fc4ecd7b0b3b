import type { Cluster } from "./cluster.ts";

export const WRITES = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];

/** By resource, how many requests the API server counts while `work` runs, whoever sends them. */
export async function requestsDuring({ kube }: Cluster, { verbs, except }, work: () => Promise<unknown>) {
  const counts: Record<string, number> = {};
  async function add(sign: number): Promise<void> {
    const scrape: string = await kube.request({ path: "/metrics", accept: "text/plain" });
    for (const [, resource, verb, total] of scrape.matchAll(
      /^apiserver_request_total\{.*,resource="([^"]*)".*verb="(\w+)".*\} (\S+)$/gm,
    )) {
      if (verbs.includes(verb) && !except.includes(resource)) counts[resource] = (counts[resource] ?? 0) + sign * total;
    }
  }
  await add(-1);
  await work();
  await add(1);
  return Object.fromEntries(Object.entries(counts).filter(([, count]) => count !== 0));
}

export const totalOf = (counts: Record<string, number>) => Object.values(counts).reduce((sum, each) => sum + each, 0);
