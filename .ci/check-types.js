// Runs tsc, and reports on every script but those that biome.json leaves out by name.
// tsc's own "exclude" cannot do that: it still checks an excluded file that another imports.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";

const { includes } = JSON.parse(readFileSync("biome.json", "utf8")).files;
const untyped = includes.filter((name) => name.startsWith("!")).map((name) => name.slice(1));

const tsc = spawnSync("npx tsc --pretty false", { shell: true, encoding: "utf8" });
const errors = tsc.stdout.split(/\n(?=\S)/).filter((error) => error.trim());
const reported = errors.filter((error) => !untyped.some((name) => error.startsWith(`${name}(`)));
const hasCrashed = tsc.status !== 0 && errors.length === 0;

process.stderr.write([...reported, tsc.stderr].join("\n"));
process.exitCode = reported.length || hasCrashed ? 1 : 0;
