/** A file's text, in the encoding that its byte order mark names, as in kubectl: Windows PowerShell's `>` writes UTF-16. */
export function decodeText(bytes: Buffer): string {
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[bytes.toString("hex", 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}
