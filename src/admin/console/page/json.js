// Parses JSON from users and agents without changing its numbers. A rounded id would name the wrong
// thing, and `10.0` may not mean what `10` does.

/**
 * Like `JSON.parse`, but `JSON.stringify` gives each number back as it was written.
 * @param {string} text
 * @returns {any}
 */
export function parseExact(text) {
  const { rawJSON } = JSON;
  if (!rawJSON) return JSON.parse(text);
  return JSON.parse(text, (_, value, /** @type {{ source: string }} */ { source }) =>
    typeof value === "number" && String(value) !== source ? rawJSON(source) : value,
  );
}
