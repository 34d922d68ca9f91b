// The buttons that take an individual out of the page.

import { address, ask } from "./server.js";
import { html } from "./text.js";
import { useEffect, useState } from "./vendor/preact.js";

/** A page that is reached by plain HTTP from another machine has no `navigator.clipboard`. */
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("copy", fill, { capture: true });
  const isDone = document.execCommand("copy");
  removeEventListener("copy", fill, { capture: true });
  if (!isDone) throw new Error("The browser refused to copy. Use Download.");
}

/** `what` names it on the buttons, unless it is a repository's patch. */
export function Takeaway({ run, id, what = "" }) {
  const [said, setSaid] = useState(""), url = (kind) => address(`individuals/${id}/${kind}`, { run: run.name });
  useEffect(() => setSaid(""), [id]);
  async function onClick() {
    try {
      const { text } = await ask(url("text")), lines = text.trimEnd().split("\n").length;
      await copy(text);
      setSaid(`Copied ${lines} line${lines > 1 ? "s" : ""}.`);
    } catch (error) {
      setSaid(error.message);
    }
  }
  const name = run.in_repository ? (what ? "the best's patch" : "its patch") : what;
  return html`<span class="row takeaway">
    <button type="button" onClick=${onClick}>${`Copy ${name}`.trim()}</button>
    <a class="button" href=${url("download")} download>${`Download ${name}`.trim()}</a>
    <span class="quiet" role="status">${said}</span>
  </span>`;
}
