// Whether the server answers. Every view shows the one notice, and carries on when the server is back.

import { useEffect, useState } from "./vendor/preact.js";

export const GONE = "The server does not answer, so what you see may be out of date. Start `ulmus ui` again.";
export const RESTARTED = "The server has been started again, with a new token. Open the address that it printed in this tab, and you will be back here.";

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

// A new token means a new path, which only the printed address leads to. The view that was left is remembered in the tab.
const LEFT = "the view that a restart left";
try {
  const view = sessionStorage.getItem(LEFT);
  sessionStorage.removeItem(LEFT);
  if (view?.startsWith("#") && !location.hash) location.replace(view);
  addEventListener("pagehide", () => trouble && sessionStorage.setItem(LEFT, location.hash));
} catch {} // the browser allows no storage
