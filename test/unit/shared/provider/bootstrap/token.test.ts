import { expect, it } from "vitest";
import { chooseToken } from "../../../../../shared/provider/bootstrap/token.ts";
import { MINUTE, timestamp } from "../../../../../shared/util/clock.ts";

const NOW = Date.parse("2026-06-01T00:00:00Z");
const SECRET = "0123456789abcdef";
const lasting = (minutes) => ({ expiration: timestamp(NOW + minutes * MINUTE) });

function secret(id, fields = {}, metadata = {}) {
  const all = { "token-id": id, "token-secret": SECRET, "usage-bootstrap-authentication": "true", ...fields };
  const data = Object.fromEntries(Object.entries(all).map(([key, value]) => [key, btoa(value)]));
  return { metadata: { name: `bootstrap-token-${id}`, creationTimestamp: timestamp(NOW), ...metadata }, data };
}

it.each([
  ["expires last", [secret("sooner", lasting(20)), secret("chosen", lasting(30))]],
  ["never expires", [secret("sooner", lasting(1e6)), secret("chosen")]],
  ["is the newest of those", [secret("oldest", {}, { creationTimestamp: timestamp(NOW - MINUTE) }), secret("chosen")]],
])("takes the token that %s", (_, secrets) => {
  expect(chooseToken(secrets, NOW)).toBe(`chosen.${SECRET}`);
});

it.each([
  ["has expired", secret("abc123", lasting(-1)), "has expired"],
  ["expires before the node must have registered", secret("abc123", lasting(15)), "within 15 minutes"],
  ["has an unreadable expiry", secret("abc123", { expiration: "soon" }), "has expired"],
  ["is only for signing", secret("abc123", { "usage-bootstrap-authentication": "false" }), "no bootstrap token"],
  ["is malformed", secret("abc123", { "token-secret": `${SECRET}\n` }), "no bootstrap token"],
  ["is misnamed", secret("abc123", {}, { name: "copy" }), "no bootstrap token"],
  ["is being deleted", secret("abc123", {}, { deletionTimestamp: timestamp(NOW) }), "no bootstrap token"],
  ["is empty", { metadata: { name: "bootstrap-token-" } }, "no bootstrap token"],
])("refuses a token that %s, without showing it", (_, only, cause) => {
  expect(() => chooseToken([only], NOW)).toThrow(cause);
  expect(() => chooseToken([only], NOW)).not.toThrow(SECRET);
});
