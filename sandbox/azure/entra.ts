import { createSecretKey, randomBytes } from "node:crypto";
import { createLocalJWKSet, errors, type JWTVerifyGetKey, jwtVerify, SignJWT } from "jose";
import { HOUR, SECOND } from "../../shared/util/clock.ts";
import { isRecord } from "../../shared/util/json.ts";
import { ArmError } from "./arm-error.ts";
import type { SimulatorOptions } from "./contract.ts";
import { NAMED_ERRORS } from "./named-errors.ts";
import type { Call, Reply, Route, World } from "./route.ts";
import { CLIENT_ID, same, TENANT_ID } from "./subscription.ts";

const EXCHANGE_AUDIENCE = "api://AzureADTokenExchange";
const JWT_BEARER = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const OPENID_SCOPES = ["openid", "offline_access", "profile"];
const GALLERY_TENANT = "gallery-tenant";

class SignInError extends ArmError {
  constructor(
    code: string,
    private readonly number: number,
    message: string,
  ) {
    super(code === "invalid_client" ? 401 : 400, code, `AADSTS${number}: ${message}`);
  }

  override get body(): object {
    return { error: this.code, error_description: this.message, error_codes: [this.number] };
  }
}

/** Issues tokens and checks them. Their lifetimes run on the wall clock, which is what the SDK judges them by. */
export class Entra {
  readonly clientSecret = randomBytes(24).toString("hex");
  readonly #signingKey = createSecretKey(randomBytes(32));
  #clusterKeys = createLocalJWKSet({ keys: [] });

  constructor(
    private readonly world: World,
    private readonly federation: SimulatorOptions["federation"],
  ) {}

  routes(): Route[] {
    const open = { access: "open", method: "get" } as const;
    return [
      {
        ...open,
        operation: "get-openid-configuration",
        path: "/:tenant/v2.0/.well-known/openid-configuration",
        handle: (call) => this.#discovery(call),
      },
      {
        ...open,
        operation: "get-token",
        method: "post",
        path: "/:tenant/oauth2/v2.0/token",
        handle: (call) => this.#signIn(call),
      },
      { ...open, operation: "get-auxiliary-token", path: "/auxiliary-token", handle: (call) => this.#auxiliary(call) },
    ];
  }

  /** The principal that a request's token names. */
  async authenticate(call: Call): Promise<string> {
    const auxiliary = call.header("x-ms-authorization-auxiliary");
    if (auxiliary !== undefined) await this.#verify(auxiliary, GALLERY_TENANT);
    const header = call.header("authorization");
    if (!header) throw new ArmError(401, "AuthenticationFailed", "The 'Authorization' header is missing.");
    return this.#verify(header, TENANT_ID);
  }

  async #verify(header: string, tenant: string): Promise<string> {
    try {
      const token = /^Bearer (\S+)$/.exec(header)?.[1] ?? "";
      return (await jwtVerify(token, this.#signingKey, { issuer: tenant, audience: this.world.url })).payload.sub ?? "";
    } catch (error) {
      throw NAMED_ERRORS[
        error instanceof errors.JWTExpired ? "ExpiredAuthenticationToken" : "InvalidAuthenticationToken"
      ]();
    }
  }

  #issue(tenant: string, principal: string, seconds: number): Promise<string> {
    return new SignJWT({ tid: tenant, appid: CLIENT_ID })
      .setProtectedHeader({ alg: "HS256" })
      .setIssuer(tenant)
      .setSubject(principal)
      .setAudience(this.world.url)
      .setExpirationTime(`${seconds}s`)
      .sign(this.#signingKey);
  }

  #discovery(call: Call): Reply {
    const base = `${this.world.url}/${call.param("tenant")}`;
    const body = {
      issuer: `${base}/v2.0`,
      token_endpoint: `${base}/oauth2/v2.0/token`,
      authorization_endpoint: `${base}/oauth2/v2.0/authorize`,
      jwks_uri: `${base}/discovery/v2.0/keys`,
    };
    return { body };
  }

  async #signIn(call: Call): Promise<Reply> {
    const form = isRecord(call.body) ? call.body : {};
    if (!same(call.param("tenant"), TENANT_ID)) {
      throw new SignInError("invalid_request", 90002, `Tenant '${call.param("tenant")}' not found.`);
    }
    if (form.grant_type !== "client_credentials") {
      throw new SignInError("unsupported_grant_type", 70003, "The grant type is not supported.");
    }
    if (!same(String(form.client_id), CLIENT_ID)) {
      throw new SignInError("unauthorized_client", 700016, `Application '${form.client_id}' was not found.`);
    }
    this.#checkScope(String(form.scope));
    const seconds = this.world.timings.tokenSeconds;
    const token = await this.#issue(TENANT_ID, await this.#principalOf(form), seconds);
    return { body: { token_type: "Bearer", expires_in: seconds, ext_expires_in: seconds, access_token: token } };
  }

  #checkScope(scope: string): void {
    // Go's client adds OpenID's scopes to every request, and Entra ignores them.
    const resource = scope
      .split(" ")
      .filter((word) => !OPENID_SCOPES.includes(word))
      .join(" ");
    if (resource.replace(/\/{1,2}\.default$/, " ") === `${this.world.url} `) return;
    throw new SignInError("invalid_resource", 500011, `The resource principal named ${scope} was not found.`);
  }

  async #principalOf(form: Record<string, unknown>): Promise<string> {
    if (form.client_secret === this.clientSecret) return CLIENT_ID;
    if (form.client_assertion_type !== JWT_BEARER) {
      throw new SignInError("invalid_client", 7000215, "Invalid client secret provided.");
    }
    const { issuer, subjects } = this.federation;
    const { payload } = await jwtVerify(String(form.client_assertion), this.#clusterKey, {
      issuer,
      audience: EXCHANGE_AUDIENCE,
    }).catch((error) => Promise.reject(assertionRefusal(error)));
    if (payload.sub && subjects.includes(payload.sub)) return payload.sub;
    throw noFederatedIdentity(700213, `subject '${payload.sub}'`);
  }

  #clusterKey: JWTVerifyGetKey = (header, token) =>
    this.#clusterKeys(header, token).catch(async () => {
      this.#clusterKeys = createLocalJWKSet(await this.federation.keys());
      return this.#clusterKeys(header, token);
    });

  async #auxiliary(call: Call): Promise<Reply> {
    this.#checkScope(call.query.scope ?? "");
    const after = (ms: number) => new Date(this.world.clock.now() + ms).toISOString();
    const Token = await this.#issue(GALLERY_TENANT, "aks", HOUR / SECOND);
    return { body: { Token, ExpiresOn: after(HOUR), RefreshOn: after(HOUR / 2) } };
  }
}

const noFederatedIdentity = (number: number, what: string) =>
  new SignInError(
    "invalid_client",
    number,
    `No matching federated identity record found for presented assertion ${what}.`,
  );

function assertionRefusal(error: unknown): SignInError {
  if (error instanceof errors.JWTExpired) {
    return new SignInError("invalid_client", 700024, "Client assertion is not within its valid time range.");
  }
  if (error instanceof errors.JWTClaimValidationFailed) {
    if (error.claim === "iss") return noFederatedIdentity(700211, `issuer '${error.payload.iss}'`);
    if (error.claim === "aud") return noFederatedIdentity(700212, `audience '${error.payload.aud}'`);
  }
  if (error instanceof errors.JOSEError) {
    return new SignInError("invalid_client", 700027, "Client assertion failed signature validation.");
  }
  return new SignInError("invalid_request", 50166, "Request to External OIDC endpoint failed.");
}
