import { SECRET_SHAPES } from "../../support/secrets.ts";
import { isWorking, poolOf } from "./objects.ts";

export function* atRest({ claims, pdbs, wishes, webhook }) {
  for (const [pool, wished] of Object.entries(wishes)) {
    const members = claims.filter((claim) => poolOf(claim) === pool);
    const [working, { replicas = members.length }] = [members.filter(isWorking).length, wished.at(-1)];
    if (working !== replicas || members.length !== replicas) {
      yield `pool ${pool} has ${members.length} claims, ${working} of them working, for ${replicas} replicas`;
    }
  }
  for (const { metadata, status } of pdbs) {
    if (!(status?.currentHealthy > 0 && status.currentHealthy === status.expectedPods))
      yield `not all pods of ${metadata.name} run`;
  }
  if (webhook !== "answers") yield `a probe of the webhook came back ${webhook}`;
}

export function* noCrash({ processes, logs }) {
  for (const { name, exits } of processes) if (name in logs && exits > 0) yield `${name} ended by itself`;
}

export function* noWriteRefused({ refusals, logs }) {
  yield* refusals;
  for (const [source, text] of Object.entries(logs)) {
    const line = text.split("\n").find((line) => /admission webhook|failed calling webhook/.test(line));
    if (line) yield `${source}: ${line.slice(0, 400)}`;
  }
}

/** Azure's access tokens never pass through the soak's hands, and are known by their shape. */
export function* noSecretShown({ logs, claimHistory, secrets }) {
  for (const [source, text] of Object.entries({ ...logs, claims: JSON.stringify(claimHistory) })) {
    if (SECRET_SHAPES.test(text) || secrets.some((secret) => text.includes(secret)))
      yield `there is a secret in ${source}`;
  }
}
