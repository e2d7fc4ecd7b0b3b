import { version } from "../../package.json";

export const VERSION: string = version;

export const userAgent = (program: "plugin" | "webhook" | "controller"): string =>
  `aks-karpenter-${program}/${VERSION}`;
