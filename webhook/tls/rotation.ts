// Each renewal makes a new CA and throws its key away. No call fails on the way, as it goes in three steps:
// the new CA joins caBundle; each replica switches once the API server has had time to see that; the old CA leaves.
import { createPrivateKey, type X509Certificate } from "node:crypto";
import { BACKDATED_MS, type KeyPair } from "../../shared/service/certificates.ts";
import { certificatesIn, expiryOf, isFor, isSignedBy } from "../../shared/service/served-certificate.ts";
import { MINUTE, SECOND } from "../../shared/util/clock.ts";

/** A serving certificate and the CA that signed it. */
export interface Issue extends KeyPair {
  leaf: X509Certificate;
  authority: X509Certificate;
}

/** Undefined unless the key matches the certificate and the CA signed it. */
export function readIssue(cert: string, key: string, ca: string): Issue | undefined {
  const [leaf] = certificatesIn(cert);
  const authority = leaf && certificatesIn(ca).find((each) => isSignedBy(leaf, each));
  try {
    return authority && leaf.checkPrivateKey(createPrivateKey(key)) ? { cert, key, leaf, authority } : undefined;
  } catch {
    return undefined;
  }
}

/** Taken from the certificate, so that replicas with different settings agree. */
export function scheduleOf({ leaf }: Issue) {
  const issuedAt = Date.parse(leaf.validFrom) + BACKDATED_MS;
  const lifetimeMs = Math.max(expiryOf(leaf) - issuedAt, 0);
  return {
    settleMs: Math.min(lifetimeMs / 10, 5 * SECOND),
    overlapEndsAt: issuedAt + Math.min(lifetimeMs / 3, 10 * MINUTE),
    renewAt: expiryOf(leaf) - lifetimeMs / 3,
  };
}

/** The names for a new certificate, or undefined while the present one will do. */
export function planRenewal(issue: Issue | undefined, hosts: string[], now: number): string[] | undefined {
  if (!issue || now >= scheduleOf(issue).renewAt || now < Date.parse(issue.leaf.validFrom)) return hosts;
  if (hosts.every((host) => isFor(issue.leaf, host))) return undefined;
  // Existing names are kept. Otherwise replicas with different WEBHOOK_HOSTS would replace each other's certificate for ever.
  const present = issue.leaf.subjectAltName?.match(/(?<=DNS:|IP Address:)[^,]+/g) ?? [];
  return [...new Set([...present, ...hosts])];
}

/** The `caBundle` to have, in PEM. During the overlap a replica may still serve any CA that is in it now. */
export function planBundle(present: string, issue: Issue, serving: Issue | undefined, now: number): string {
  const isOverlap = now < scheduleOf(issue).overlapEndsAt;
  const older = isOverlap ? [...certificatesIn(present), ...(serving ? [serving.authority] : [])] : [];
  const authorities = [...older.filter((each) => now < expiryOf(each)), issue.authority];
  return [...new Set(authorities.map(String))].join("");
}

/** When a replica that has seen `issue` in caBundle since `trustedAt` is to start serving it. */
export function switchAt(issue: Issue, serving: Issue | undefined, trustedAt: number): number {
  if (!serving) return trustedAt;
  const { settleMs, overlapEndsAt } = scheduleOf(issue);
  return Math.min(trustedAt + settleMs, overlapEndsAt, expiryOf(serving.leaf));
}
