import { BaseSequencer } from "vitest/node";

const rankOf = ({ moduleId }) => (moduleId.endsWith("/soak.test.ts") ? 0 : moduleId.includes("/test/unit/") ? 2 : 1);

/** Slow files first, so that no worker is left alone with one at the end. Vitest would guess from their size. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files) {
    return (await super.sort(files)).sort((a, b) => rankOf(a) - rankOf(b));
  }
}
