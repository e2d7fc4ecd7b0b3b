// Stands in for string-width, with which yargs lays out help. Our help has no wide characters, and the tables that
// the real one builds for them take as long to load as Node itself.
import { stripVTControlCharacters } from "node:util";

export default (text) => stripVTControlCharacters(text).length;
