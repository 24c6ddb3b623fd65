// Writes the API's types from the server's OpenAPI document.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { compile } from "json-schema-to-typescript";

const web = join(import.meta.dirname, "..");

/** The descriptions are in the document. Without them, each schema gives one type rather than a copy for each use. */
const withoutProse = (key, value) => (key === "description" && typeof value === "string" ? undefined : value);

const text = readFileSync(join(web, "../openapi.json"), "utf8").replaceAll("#/components/schemas/", "#/$defs/");
const { schemas } = JSON.parse(text, withoutProse).components;
const properties = Object.fromEntries(Object.keys(schemas).map((name) => [name, { $ref: `#/$defs/${name}` }]));

const types = await compile({ type: "object", properties, $defs: schemas }, "Schemas", {
  additionalProperties: false,
  bannerComment: "// Generated from openapi.json by `npm run types`.",
  ignoreMinAndMaxItems: true,
  style: { printWidth: 120 },
});
writeFileSync(join(web, "src/api/types.ts"), types);
