// Reads and changes the page's address. It holds all that a view shows, so any view can be shared as a link.

import { useEffect, useState } from "./vendor/preact.js";

const current = () => new URLSearchParams(location.hash.slice(1));

/** The present address with some parameters changed. Null takes one out, and a list repeats one. */
export function link(changes, from = current()) {
  for (const [name, value] of Object.entries(changes)) {
    from.delete(name);
    for (const one of [value ?? []].flat()) from.append(name, one);
  }
  return `#${from}`;
}

export const freshLink = (parameters) => link(parameters, new URLSearchParams());

/** With `replace`, the step is left out of the browser's history. */
export function go(changes, { replace = false } = {}) {
  location[replace ? "replace" : "assign"](link(changes));
}

export function useRoute() {
  const [, setHash] = useState();
  useEffect(() => {
    const changed = () => setHash(location.hash);
    addEventListener("hashchange", changed);
    changed();
    return () => removeEventListener("hashchange", changed);
  }, []);
  return current();
}

export const whole = (text) => (/^\d{1,12}$/.test(text ?? "") ? Number(text) : null);
