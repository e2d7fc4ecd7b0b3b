import { describe } from "vitest";
import { testMainPath } from "./main-path.suite.ts";

describe("the main path", () => testMainPath());
