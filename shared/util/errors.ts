/** A problem that the user can fix. The message names the cause and the next step; no stack trace is shown. */
export class UserError extends Error {}

/** The answer is no: a check failed, a wait timed out or the action would be unsafe. The plugin exits with 1. */
export class Refusal extends UserError {}

/** One line for any thrown value, followed by the causes that add something. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  const message = error.message || (error instanceof AggregateError ? messageOf(error.errors[0]) : error.name);
  if (error.cause === undefined || error instanceof UserError) return message;
  const cause = messageOf(error.cause);
  return message.includes(cause) ? message : `${message}: ${cause}`;
}
