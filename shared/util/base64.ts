/** Secrets, kubeconfigs and `caBundle` hold their text in base64. */
export const fromBase64 = (encoded: string | undefined): string => Buffer.from(encoded ?? "", "base64").toString();

export const toBase64 = (text: string): string => Buffer.from(text).toString("base64");
