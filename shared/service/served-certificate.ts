// What the webhook serves and what the API server trusts, in the terms that both the webhook and `doctor` need.
import { X509Certificate } from "node:crypto";
import { isIP } from "node:net";

/** The key of the webhook's ConfigMap that holds the certificate being served, with its chain. */
export const SERVED_CERTIFICATE_KEY = "tls.crt";

const PEM_CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The certificates in some PEM text. Like Go, it skips what it cannot read. */
export function certificatesIn(pem: string): X509Certificate[] {
  return (pem.match(PEM_CERTIFICATE) ?? []).flatMap((block) => {
    try {
      return [new X509Certificate(block)];
    } catch {
      return [];
    }
  });
}

export const expiryOf = (certificate: X509Certificate): number => Date.parse(certificate.validTo);

export const isFor = (certificate: X509Certificate, host: string): boolean =>
  (isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: "never" })) !== undefined;

export const isSignedBy = (certificate: X509Certificate, issuer: X509Certificate): boolean =>
  certificate.checkIssued(issuer) && certificate.verify(issuer.publicKey);
