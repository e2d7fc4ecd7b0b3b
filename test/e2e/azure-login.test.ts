import { generateKeyPairSync } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { createAuthority } from "../../shared/service/certificates.ts";
import { DAY } from "../../shared/util/clock.ts";
import { useAzure } from "../support/azure.ts";
import { runPlugin, scratchFolder } from "../support/run.ts";

const azure = useAzure();

const resolveImages = (env) =>
  runPlugin(["images", "resolve", "--family", "Ubuntu2404", "--kubernetes-version", "1.34.3"], {
    env: { ...azure.env, AZURE_FEDERATED_TOKEN_FILE: "", ...env },
  });

const failure = (words) => ({ code: 2, stdout: "", stderr: expect.stringMatching(words) });

describe("with az login", () => {
  /** A PATH that holds nothing but a stand-in for `az`, so that a real one is never reached. */
  function pathWithAz(script) {
    const folder = scratchFolder();
    if (script) writeFileSync(join(folder, "az"), `#!/bin/sh\necho "$@" >"$0.args"\n${script}\n`, { mode: 0o755 });
    return folder;
  }

  it("asks az for a token of this cloud and tenant", async () => {
    const { token, expiresOnTimestamp } = await azure.credential.getToken(azure.scope);
    const answer = JSON.stringify({ accessToken: token, expires_on: Math.floor(expiresOnTimestamp / 1000) });
    const PATH = pathWithAz(`echo '${answer}'`);
    expect(await resolveImages({ PATH })).toMatchObject({ code: 0, stdout: expect.stringContaining("2404gen2") });
    expect(readFileSync(join(PATH, "az.args"), "utf8")).toBe(
      `account get-access-token --output json --resource ${azure.url} --tenant ${azure.settings.AZURE_TENANT_ID}\n`,
    );
  });

  it.each([
    ["is not installed", undefined, /could not be found.*run az login/],
    ["is not logged in", `echo "ERROR: Please run 'az login' to setup account." >&2; exit 1`, /run az login, or set/],
  ])("says what to do when az %s", async (_, script, words) => {
    expect(await resolveImages({ PATH: pathWithAz(script) })).toEqual(failure(words));
  });
});

it("does not blame the credential when Microsoft Entra does not answer", async () => {
  const { id } = await azure.control.fail({ operation: "get-openid-configuration", error: "ResourceNotFound" });
  onTestFinished(() => azure.control.clearFaults({ id }));
  expect(await resolveImages({ AZURE_CLIENT_SECRET: "any" })).toEqual(
    failure(/Entra does not answer; check the network/),
  );
});

describe("with a certificate", () => {
  it("says when its file is missing", async () => {
    const env = { AZURE_CLIENT_CERTIFICATE_PATH: join(scratchFolder(), "absent.pem") };
    expect(await resolveImages(env)).toEqual(failure(/absent\.pem.*AZURE_CLIENT_CERTIFICATE_PATH\n$/));
  });

  it("signs with it, and passes on Entra's refusal of one that is not registered", async () => {
    const { cert } = await createAuthority({ commonName: "admin", now: Date.now(), lifetimeMs: DAY });
    // Entra takes only RSA keys.
    const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs8", format: "pem" });
    const file = join(scratchFolder(), "login.pem");
    writeFileSync(file, `${key}\n${cert}\n`);
    expect(await resolveImages({ AZURE_CLIENT_CERTIFICATE_PATH: file })).toEqual(
      failure(/AADSTS700027.*AZURE_CLIENT_CERTIFICATE_PATH\n$/),
    );
  });
});
