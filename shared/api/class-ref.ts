import { CLASS_GROUP, CLASS_KIND } from "./names.ts";

/** The name of the AKSNodeClass that a claim or pool refers to; undefined when the class is another provider's. */
export const classNameOf = (ref: { group?: string; kind?: string; name?: string } | undefined): string | undefined =>
  ref?.group === CLASS_GROUP && ref.kind === CLASS_KIND ? ref.name : undefined;
