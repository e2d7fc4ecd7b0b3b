import type { Arm } from "../azure/arm.ts";
import type { Clock } from "../clock.ts";
import type { Logger } from "../log.ts";
import type { GallerySource } from "./ids.ts";

export interface ImageProviderOptions {
  arm: Arm;
  source: GallerySource;
  clock: Clock;
  log: Logger;
}

export class ImageProvider {
  readonly #options: ImageProviderOptions;

  constructor(options: ImageProviderOptions) {
    this.#options = options;
  }

  /** For a launch that Azure refused with GalleryImageNotFound. */
  reportMissing(imageID: string): void {
    this.#options.log.warn({ imageID }, "Azure cannot find an image");
  }
}
