import { UserError } from "../../../../shared/util/errors.ts";

export const versionFlag = {
  "kubernetes-version": {
    type: "string",
    requiresArg: true,
    describe: "The version that the controller is told, such as 1.33.5",
  },
} as const;

export function fullVersion(version: string | undefined): string | undefined {
  if (version === undefined) return undefined;
  const [, minor, patch = ".0"] = /^v?(1\.[1-9]\d)(\.(?:0|[1-9]\d{0,2}))?$/.exec(version) ?? [];
  if (!minor) throw new UserError(`--kubernetes-version "${version}" is not a Kubernetes version; try 1.33.5`);
  return minor + patch;
}
