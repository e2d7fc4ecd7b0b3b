import { createLocalJWKSet, errors, type JSONWebKeySet, jwtVerify } from "jose";

export const AUDIENCE = "api://AzureADTokenExchange";

export interface Expected {
  /** The API server's own. */
  keys: JSONWebKeySet;
  issuer: string;
  namespace: string;
  /** Of the service account; any of the namespace when left out. */
  name?: string;
  now: number;
}

/** Why Microsoft Entra would not take a service account's token. It never quotes the token. */
export async function tokenProblem(token: string, expected: Expected): Promise<string | undefined> {
  const { keys, issuer, namespace, name, now } = expected;
  try {
    // The API server's clock may be ahead of this machine's.
    const options = { issuer, audience: AUDIENCE, currentDate: new Date(now), clockTolerance: "5m" };
    const { sub = "" } = (await jwtVerify(token, createLocalJWKSet(keys), options)).payload;
    const prefix = `system:serviceaccount:${namespace}:`;
    if (name ? sub === prefix + name : sub.startsWith(prefix)) return undefined;
    return `its subject is ${sub}, not ${prefix}${name ?? "NAME"}`;
  } catch (error) {
    if (error instanceof errors.JWTExpired) return "it has expired";
    if (error instanceof errors.JWTClaimValidationFailed) {
      const { claim, payload } = error;
      if (claim === "iss") return `its issuer is ${payload.iss}, not ${issuer}`;
      if (claim === "aud") return `its audience is ${payload.aud}, not ${AUDIENCE}`;
      return "it is not valid yet; check this machine's clock";
    }
    const isForeign =
      error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWSSignatureVerificationFailed;
    return isForeign ? "this cluster did not sign it" : "it is not a signed JSON Web Token";
  }
}
