import { isRecord } from "../../shared/util/json.ts";
import type { ControlInput, LoggedRequest } from "./control-api.ts";
import { matches } from "./faults.ts";

const KEPT = 50_000;
const SECRETS = new Set([
  "customdata",
  "userdata",
  "protectedsettings",
  "adminpassword",
  "client_assertion",
  "client_secret",
]);
/** Deeper than any body that Azure takes. */
const DEEPEST = 16;

function withoutSecrets(value: unknown, depth = 0): unknown {
  if (depth > DEEPEST) return undefined;
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item, depth + 1));
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).filter(([key]) => !SECRETS.has(key.toLowerCase()));
  return Object.fromEntries(entries.map(([key, inner]) => [key, withoutSecrets(inner, depth + 1)]));
}

/** The latest requests. An entry is made on arrival, and gets its status when it is answered. */
export class RequestLog {
  #entries: LoggedRequest[] = [];
  #lastId = 0;

  add(request: Omit<LoggedRequest, "id">): LoggedRequest {
    const entry = { id: ++this.#lastId, ...request, body: withoutSecrets(request.body) };
    if (this.#entries.push(entry) >= 2 * KEPT) this.#entries = this.#entries.slice(-KEPT);
    return entry;
  }

  find({ after = 0, ...match }: ControlInput<"requests">): LoggedRequest[] {
    return this.#entries.filter((entry) => entry.id > after && matches(match, entry));
  }
}
