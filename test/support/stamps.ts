import { hashClassSpec } from "../../shared/hash/hash.ts";
import { CLASS_STAMP_KEYS, stampParts } from "../../shared/hash/stamp.ts";

/** With a tag, so that its v2 and v3 hashes differ. */
export const TAGGED_SPEC = { imageFamily: "Ubuntu", osDiskSizeGB: 128, tags: { team: "a" } };
export const V2 = { version: "v2", hash: hashClassSpec(TAGGED_SPEC, "v2").hash };
export const V3 = { version: "v3", hash: "11637731675550486674" };

export const DRIFTED = { type: "Drifted", status: "True", lastTransitionTime: "2026-01-31T09:00:00Z" };

/** Metadata with whichever halves of a stamp are given. */
export const stamped = ({ hash, version } = {}, keys = CLASS_STAMP_KEYS) => ({
  annotations: { [keys.hash]: hash, [keys.version]: version },
});

export const stampOn = (object, keys = CLASS_STAMP_KEYS) => stampParts(object, keys);
