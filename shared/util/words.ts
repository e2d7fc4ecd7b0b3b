export const count = (amount: number, noun: string, plural = `${noun}s`): string =>
  `${amount} ${amount === 1 ? noun : plural}`;

/** `a, b, c and 40 more`. */
export function someOf(names: readonly string[], most = 5): string {
  const rest = names.length - most;
  return rest > 1 ? `${names.slice(0, most).join(", ")} and ${rest} more` : names.join(", ");
}

export const dollars = (hourly: number): string => `$${hourly.toFixed(3)} an hour`;

/** For quoting a user's text in a message. */
export const shorten = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most)}...` : text;
