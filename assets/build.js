// Builds all that the pages take from other projects, so that they ask no other host for anything.

import { copyFileSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const OUT = "../visto/static/visto/vendor";
const ICONS = `build close contrast gpp_bad group help home how_to_vote hub inbox ink_eraser logout menu notifications
  policy route rule shield smart_toy table verified_user`.split(/\s+/);

mkdirSync(OUT, { recursive: true });
const { metafile } = buildSync({
  entryPoints: ["codemirror.js", "htmx.js"],
  outdir: OUT,
  format: "esm",
  bundle: true,
  minify: true,
  metafile: true,
  // htmx has an eval, which its settings and the Content Security Policy both switch off.
  logOverride: { "direct-eval": "silent" },
});

const symbols = ICONS.map((name) => {
  const [, box, shape] = readFileSync(`node_modules/@material-symbols/svg-400/outlined/${name}.svg`, "utf8").match(
    /viewBox="([^"]+)">(.*)<\/svg>/s,
  );
  return `<symbol id="${name}" viewBox="${box}">${shape}</symbol>\n`;
});
writeFileSync(`${OUT}/icons.svg`, `<svg xmlns="http://www.w3.org/2000/svg">\n${symbols.join("")}</svg>\n`);
copyFileSync("node_modules/@fontsource-variable/inter/files/inter-latin-wght-normal.woff2", `${OUT}/inter.woff2`);

const bundled = Object.keys(metafile.inputs).map((path) => path.match(/node_modules\/((@[^/]+\/)?[^/]+)/)?.[1]);
const packages = new Set([...bundled.filter(Boolean), "@material-symbols/svg-400", "@fontsource-variable/inter"]);
const licences = [...packages].sort().map((name) => {
  const file = readdirSync(`node_modules/${name}`).find((each) => /^licen[cs]e/i.test(each));
  return `==== ${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8").trim()}\n`;
});
writeFileSync(`${OUT}/LICENCES.txt`, licences.join("\n"));
