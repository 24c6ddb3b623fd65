// Builds the files that the server embeds. Usage: node scripts/build.js [FOLDER]

import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";

const web = join(import.meta.dirname, "..");
const read = (...path) => readFileSync(join(web, ...path), "utf8");

/** The bundle travels alone, inside the binary, so it carries its libraries' licences itself. */
function notices() {
  const bundled = Object.entries(JSON.parse(read("package-lock.json")).packages).filter(([at, { dev }]) => at && !dev);
  const texts = bundled.map(([at, { version }]) => {
    return `${at.replace("node_modules/", "")} ${version}\n\n${read(at, "LICENSE").trim()}`;
  });
  return `/*! This file includes the following libraries.\n\n${texts.join("\n\n----\n\n").replaceAll("*/", "* /")}\n*/`;
}

await build({
  absWorkingDir: web,
  entryPoints: [
    { in: "src/main.tsx", out: "app" },
    { in: "src/styles/index.css", out: "app" },
    "src/index.html",
    "src/icon.svg",
  ],
  entryNames: "[name]",
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: resolve(process.argv[2] ?? join(web, "../assets")),
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox125", "safari17.5"],
  footer: { js: notices() },
  logLevel: "warning",
});
