import { describe } from "vitest";
import { testMainPath } from "../support/main-path.ts";

describe("the main path", () => testMainPath());
