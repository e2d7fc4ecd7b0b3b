import { expect, it } from "vitest";
import { readSettings } from "../../../../shared/service/settings.ts";
import { checkWebhookSettings, webhookSettings } from "../../../../webhook/runtime/settings.ts";

const read = (env) => readSettings(webhookSettings, { env }, checkWebhookSettings);

it.each([
  [{ WEBHOOK_HOSTS: "https://hook:443" }, /WEBHOOK_HOSTS .*no scheme or port/],
  [{ WEBHOOK_CERT_LIFETIME: "1s" }, /10s or longer/],
  [{ WEBHOOK_SHUTDOWN_DELAY: "-1s" }, /0s or 5s/],
  [{ WEBHOOK_TOKEN_JWKS: "keys.json" }, /set all of/],
  [{ WEBHOOK_TOKEN_SUBJECT: "apiserver" }, /set all of/],
  [{ WEBHOOK_TOKEN_JWKS: "http://127.0.0.1/keys" }, /a file or an https URL/],
  [{ WEBHOOK_CLIENT_NAMES: "apiserver" }, /needs WEBHOOK_CLIENT_CA_FILE/],
])("refuses %o", (env, message) => expect(() => read(env)).toThrow(message));

it("takes names, addresses and no delay", () => {
  const settings = read({ WEBHOOK_HOSTS: "hook.system.svc, 127.0.0.1,::1", WEBHOOK_SHUTDOWN_DELAY: "0s" });
  expect(settings).toMatchObject({ hosts: ["hook.system.svc", "127.0.0.1", "::1"], shutdownDelayMs: 0 });
});
