// Whether the server answers. Every view shows the one notice, and carries on when the server is back.

import { useEffect, useState } from "./vendor/preact.js";

export const GONE = "The server does not answer, so what you see may be out of date. Start `ulmus ui` again, and this page will carry on.";
export const RESTARTED = "The server has been started again, with a new token. Open the address that it printed, and this page will carry on.";

let trouble = null;
const listeners = new Set();

export function setTrouble(now) {
  if (now === trouble) return;
  trouble = now;
  for (const listener of listeners) listener(now);
}

export function useTrouble() {
  const [, update] = useState();
  useEffect(() => {
    listeners.add(update);
    update(trouble);
    return () => listeners.delete(update);
  }, []);
  return trouble;
}

// A new token means a new path. The tab in which it is opened tells the others, which keep their views.
const tabs = new BroadcastChannel("ulmus");
tabs.onmessage = ({ data }) => {
  const folder = /[0-9a-f]{32}\/$/, [theirs] = String(data).match(folder) ?? [];
  const isSibling = theirs && data !== location.pathname && data === location.pathname.replace(folder, theirs);
  if (isSibling) location.replace(data + location.hash);
};
tabs.postMessage(location.pathname);
