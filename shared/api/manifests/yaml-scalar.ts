// kubectl's YAML is neither 1.1 nor 1.2: `no` is false and 010 is 8, but 1:30 and 2026-01-31 are text.
import type { Scalar } from "yaml";

const TRUE = /^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const FALSE = /^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const NULL = /^(~|null|Null|NULL|)$/;
const NOT_FINITE = /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/;
const INTEGER = /^([-+]?)(0x[\da-f]{1,64}|0o?[0-7]{1,64}|0b[01]{1,64}|0|[1-9]\d{0,63})$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const TYPED = /^tag:yaml\.org,2002:(int|float|bool|null)$/;

function numberOf(text: string): number | bigint | undefined {
  if (NOT_FINITE.test(text)) return Number.NaN;
  if (!/^[-+.\d]/.test(text)) return undefined;
  const bare = text.replaceAll("_", "");
  const [, sign, digits] = INTEGER.exec(bare) ?? [];
  if (digits === undefined) return FLOAT.test(bare) && Number.isFinite(Number(bare)) ? Number(bare) : undefined;
  const value = BigInt(digits.replace(/^0(?=\d)/, "0o")) * (sign === "-" ? -1n : 1n);
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** The value of a scalar that was parsed with the failsafe schema, and so is still text. */
export function scalarValue({ source = "", type, tag }: Scalar): unknown {
  if (tag === "tag:yaml.org,2002:binary") return Buffer.from(source, "base64").toString();
  if (tag ? !TYPED.test(tag) : type !== "PLAIN") return source;
  if (NULL.test(source)) return null;
  if (TRUE.test(source)) return true;
  return FALSE.test(source) ? false : (numberOf(source) ?? source);
}
