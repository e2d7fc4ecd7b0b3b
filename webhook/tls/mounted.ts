import { createPrivateKey } from "node:crypto";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { KeyPair } from "../../shared/service/certificates.ts";
import { certificatesIn } from "../../shared/service/served-certificate.ts";
import { SECOND } from "../../shared/util/clock.ts";
import { messageOf, UserError } from "../../shared/util/errors.ts";
import type { CertificateSource } from "./keeper.ts";

/** The kubelet updates a mounted Secret by swapping a link, which a watch on the files would miss. */
const POLL_MS = 2 * SECOND;

/** Files that someone else renews, such as cert-manager. It fails at once unless they can be served now. */
export async function mountedCertificate(folder: string): Promise<CertificateSource> {
  await readPair(folder);
  return { refresh: async () => ({ pair: await readPair(folder), againInMs: POLL_MS }) };
}

async function readPair(folder: string): Promise<KeyPair> {
  try {
    const read = (name: string) => readFile(join(folder, name), "utf8");
    const [cert, key] = await Promise.all([read("tls.crt"), read("tls.key")]);
    // A renewal writes two files, so for a moment the certificate may not match the key.
    if (!certificatesIn(cert)[0]?.checkPrivateKey(createPrivateKey(key))) throw new Error("they do not match");
    return { cert, key };
  } catch (error) {
    throw new UserError(
      `WEBHOOK_CERT_DIR must hold a certificate in tls.crt and its key in tls.key (${messageOf(error)})`,
    );
  }
}
