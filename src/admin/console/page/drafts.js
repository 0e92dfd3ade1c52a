// Keeps what the user has typed and not sent, until they send it, sign out or close the tab.

const PREFIX = "taskhold.draft.";

/** @type {Map<string, string>} */
const drafts = new Map(
  Object.entries(sessionStorage)
    .filter(([name]) => name.startsWith(PREFIX))
    .map(([name, text]) => [name.slice(PREFIX.length), text]),
);

/** @param {string} key */
export const draft = (key) => drafts.get(key) ?? "";

/** @param {string} prefix */
export const draftKeys = (prefix) => [...drafts.keys()].filter((key) => key.startsWith(prefix));

/**
 * @param {string} key
 * @param {string} text an empty one discards the draft
 */
export function saveDraft(key, text) {
  drafts.delete(key);
  sessionStorage.removeItem(PREFIX + key);
  if (!text) return;
  drafts.set(key, text);
  try {
    sessionStorage.setItem(PREFIX + key, text);
  } catch {
    // A draft that is too large for the storage still lasts until the page is reloaded.
  }
}

export function discardDrafts() {
  for (const key of draftKeys("")) saveDraft(key, "");
}

/**
 * The props of a text area that holds a draft.
 * @param {string} key
 */
export const draftProps = (key) => ({
  value: draft(key),
  oninput(/** @type {{ target: HTMLTextAreaElement }} */ { target }) {
    saveDraft(key, target.value);
  },
});
