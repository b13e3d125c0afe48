/** `value`, with each part that nmc/report/packing.py compressed turned back into its array or list. */
async function unpacked(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpacked));
  if ("packed" in value) return inflated(value);
  const entries = Object.entries(value).map(async ([key, part]) => [key, await unpacked(part)]);
  return Object.fromEntries(await Promise.all(entries));
}

async function inflated({packed, bytes}) {
  const text = atob(bytes), compressed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
  const content = new Response(new Response(compressed).body.pipeThrough(new DecompressionStream("deflate")));
  if (packed === "JSON") return content.json();
  return new {Int32: Int32Array, Float64: Float64Array}[packed](await content.arrayBuffer());
}

const whole = value => Math.round(value).toLocaleString("en-US");
const digits = value => Number.isInteger(value) ? whole(value) : value.toLocaleString("en-US", {maximumSignificantDigits: 4});
const counted = (count, noun) => `${digits(count)} ${noun}${count === 1 ? "" : "s"}`;
const largest = values => values.reduce((most, value) => Math.max(most, value), 0);
const swatch = (style, ...words) => element("span", {}, element("i", {style}), ...words);
