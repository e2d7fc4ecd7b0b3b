import { LABEL_VALUE, QUALIFIED_NAME } from "../../api/common.ts";
import { parseSubnetId, type SubnetId } from "../../azure/ids.ts";
import { UserError } from "../../util/errors.ts";
import { shorten } from "../../util/words.ts";

// Quoting for bash is not enough: the image pastes these values into JSON, a kubeconfig and a systemd environment
// file, and splits some of them again at spaces and commas.
const SHAPES = {
  labelKey: [new RegExp(`(?=^([^/]{1,253}/)?[^/]{1,63}$)${QUALIFIED_NAME.source}`), QUALIFIED_NAME.meaning],
  labelValue: [new RegExp(`(?=^.{0,63}$)${LABEL_VALUE.source}`), `at most 63 ${LABEL_VALUE.meaning}`],
  effect: [/^(NoSchedule|PreferNoSchedule|NoExecute)$/, "NoSchedule, PreferNoSchedule or NoExecute"],
  sysctl: [/^[a-z0-9._/-]{1,253}\*?$/, "a sysctl's name, or its start and *"],
  name: [/^[\p{L}\p{N}_.()-]{1,90}$/u, "letters, digits and _ . - ( )"],
  word: [/^[\w.:-]{0,253}$/, "letters, digits and _ . : -"],
  host: [/^[a-z0-9][a-z0-9.-]{0,252}$/i, "a host name"],
} satisfies Record<string, [RegExp, string]>;

const LONGEST_SHOWN = 80;

export const hasShape = (shape: keyof typeof SHAPES, value: string): boolean => SHAPES[shape][0].test(value);

/** Returns `value`, or refuses it in an error that calls it `what`. */
export function checked(shape: keyof typeof SHAPES, what: string, value: string): string {
  if (hasShape(shape, value)) return value;
  const shown = JSON.stringify(shorten(value, LONGEST_SHOWN));
  throw new UserError(`${what} ${shown} cannot be given to a node: it must be ${SHAPES[shape][1]}`);
}

export const isBootstrapToken = (token: string): boolean => /^[a-z0-9]{6}\.[a-z0-9]{16}$/.test(token);

export function checkedToken(token: string): string {
  if (!isBootstrapToken(token)) throw new UserError("the bootstrap token is not 6 and 16 of a-z and 0-9 around a dot");
  return token;
}

export function checkedSubnet(subnetId: string): SubnetId {
  const subnet = parseSubnetId(subnetId);
  if (!subnet) throw new UserError(`vnetSubnetID must be a subnet's resource ID whose names are ${SHAPES.name[1]}`);
  return subnet;
}

/** The version of a class's new nodes, as `1.x.y`, and its `x`. */
export function checkedVersion(kubernetesVersion = ""): { version: string; minor: number } {
  const [, version, minor] = /^v?(1\.(\d{1,3})\.\d{1,3})([-+][\w.+-]{1,64})?$/.exec(kubernetesVersion) ?? [];
  if (!version) throw new UserError("the class's status.kubernetesVersion is not a version such as 1.34.2 yet");
  return { version, minor: Number(minor) };
}
