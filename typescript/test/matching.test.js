import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { Matcher } from "../dist/matching.js";

const path = new URL("../../tests/scenarios/matching.json", import.meta.url);

for (const { name, saved, code } of JSON.parse(readFileSync(path, "utf8"))) {
  test(name, () => {
    const matcher = new Matcher(saved);
    for (const { name, kind, input, was, key, claims } of code) {
      const { call, isSaved } = matcher.match(name, kind, input, was);
      assert.deepEqual([call.key, isSaved], [key, claims]);
    }
  });
}
