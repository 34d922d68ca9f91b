// The controls that send a person's commands to a run, and the lists that show their outcomes.

import { Code } from "./code.js";
import { drafts } from "./drafts.js";
import { Id, Ids, Notice, Outcome, submitting, Table } from "./parts.js";
import { go, link } from "./route.js";
import { send, withdraw } from "./server.js";
import { Takeaway } from "./takeaway.js";
import { html, number } from "./text.js";
import { useState } from "./vendor/preact.js";

const RECENT = 3;
const TWICE = 700; // milliseconds within which a second use of a control is taken for a slip
const mine = new Set(); // the names of the commands that this page gave
const restsUntil = new Map(); // by control

/** Returns `give`, which sends the command of one control and says whether that worked, and what to show of the last try. */
function useCommands(run) {
  const [{ isSending, error }, setState] = useState({});
  async function give(name, command) {
    const began = performance.now(), control = `${run.name} ${name}`;
    if (began < restsUntil.get(control)) return false;
    restsUntil.set(control, Infinity);
    setState({ isSending: true });
    const failure = await send(run, command).then((name) => void mine.add(name), (error) => error);
    restsUntil.set(control, failure ? 0 : began + TWICE);
    setState({ error: failure?.isTrouble ? "The server did not answer. Once it is back, Commands shows whether that arrived." : failure?.message });
    return !failure;
  }
  return [give, html`${isSending && html`<span class="pending quiet" role="status">Sending</span>`}${error && html`<${Notice} kind="bad">${error}<//>`}`];
}

// A key that is held down would press its button again and again.
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.target.matches("button, input") && event.preventDefault(), { capture: true });

/** A handler that ignores the second half of a double click, by which time its button may have another meaning. */
const once = (action) => (event) => event.detail < 2 && action();

export function RunControls({ run }) {
  const [give, outcome] = useCommands(run);
  if (!run.steerable || run.state === "stopped") return null;
  const goes = run.state === "running", last = run.commands.findLast((command) => mine.has(command.name) && command.paces);
  return html`<div class="steer-run">
    <span class="quiet given" role="status">${last?.kind === "extend" && html`<${What} run=${run} command=${last} />: <${Fate} run=${run} command=${last} />`}</span>
    ${(goes || !run.finished) && html`<button onClick=${once(() => give("pace", { kind: goes ? "pause" : "resume" }))}>${goes ? "Pause" : "Resume"}</button>`}
    ${!goes && run.finished && run.live && html`<button onClick=${once(() => give("pace", { kind: "resume" }))}>Finish</button>`}
    <form class="row" onSubmit=${submitting(({ more }) => give("extend", { kind: "extend", more: more.valueAsNumber }))}>
      <button>Extend by</button>
      <input name="more" type="number" aria-label="More ${run.unit}" min="1" max="10000000" defaultValue="100" required />
    </form>
    ${outcome}
  </div>`;
}

const Unsteerable = ({ run }) => html`<p class="quiet hint">
  To steer this run, start it again${(run.built_in || (!run.poet && run.has_map)) && html`, or serve it with <code>--task ${run.built_in ? run.task : "TASK"}</code>`}.
</p>`;

export function Steer({ run, one, mate }) {
  const [give, outcome] = useCommands(run), key = `instruction ${run.name} ${run.epoch}`;
  if (!run.steerable) return html`<${Unsteerable} run=${run} />`;
  const crossing = mate != null && mate !== one.id, takesWords = run.can_instruct && !(crossing && run.poet);
  async function breed({ words }) {
    const command = crossing ? { kind: "cross", parents: [mate, one.id] } : { kind: "mutate", parents: [one.id] };
    const typed = words?.value ?? "";
    if (!(await give(`breed ${one.id}`, { ...command, instruction: typed.trim() }))) return;
    if (words?.value === typed) {
      words.value = "";
      drafts.delete(key);
    }
    if (crossing) go({ mate: null });
  }
  const preference = (kind, holds, words) =>
    html`<button type="button" onClick=${once(() => give(`${kind} ${one.id}`, { kind: holds ? "release" : kind, parents: [one.id] }))}>${words[Number(holds)]}</button>`;
  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (event.target.value.trim()) event.target.form.requestSubmit();
  };
  return html`<form class="steer" onSubmit=${submitting(breed)}>
    ${takesWords && html`<textarea name="words" rows="2" maxlength="4000" aria-label="Instruction" onKeyDown=${onKeyDown}
      defaultValue=${drafts.get(key) ?? ""} onInput=${(event) => drafts.set(key, event.target.value)}
      placeholder=${run.suffix === ".rows" ? "A caption for its child, such as: many holes and a hill" : crossing ? "How to combine them, if you like" : "Ask for a change, in plain words"} />`}
    <div class="row">
      <button class="primary">${crossing ? `Cross ${mate} and ${one.id}` : "Mutate"}</button>
      ${run.can_cross && html`<button type="button" aria-pressed=${mate != null} onClick=${once(() => go({ mate: mate == null ? one.id : null }))}>${mate == null ? "Cross with…" : "Cancel the cross"}</button>`}
      ${preference("favour", run.favoured.includes(one.id), ["Favour", "Stop favouring"])} ${preference("ban", run.banned.includes(one.id), ["Ban", "Lift the ban"])}
    </div>
    ${!run.can_instruct && html`<small>This run has no model, so it takes no words${run.can_cross ? "" : " and cannot cross"}.</small>`}
    ${mate === one.id && html`<${Notice}>Now pick the other parent.<//>`} ${outcome}
  </form>`;
}

export function Editable({ run, one }) {
  const key = `edit ${run.name} ${run.epoch} ${one.id}`, [give, outcome] = useCommands(run);
  const [editing, setEditing] = useState(drafts.get(key) != null);
  const leave = () => {
    drafts.delete(key);
    setEditing(false);
  };
  async function submit() {
    const typed = drafts.get(key);
    if ((await give(key, { kind: "edit", parents: [one.id], genome: typed ?? one.genome })) && drafts.get(key) === typed) leave();
  }
  if (!one.genome) return html`<p class="quiet">No genome was made.</p>`;
  return html`
    <${Code} text=${drafts.get(key) ?? one.genome} suffix=${run.suffix} label="Genome" onChange=${editing ? (text) => drafts.set(key, text) : null} />
    ${editing && html`<p class="quiet">Tab indents. To leave the editor, press Escape and then Tab.</p>`}
    ${editing && run.suffix === ".rows" && html`<p class="quiet">H is hard ground, S is soft, and - is empty.</p>`}
    ${editing && one.frozen && html`<p class="quiet">Only what is between the EVOLVE-BLOCK markers is taken.</p>`}
    <div class="row">
      ${(editing || (run.steerable && (one.status === "ok" || !run.poet))) &&
      html`<button class=${editing ? "primary" : ""} onClick=${once(editing ? submit : () => setEditing(true))}>${editing ? "Submit as a child" : "Edit by hand"}</button>`}
      ${editing ? html`<button onClick=${once(leave)}>Discard</button>` : (one.id > 0 || !run.in_repository) && html`<${Takeaway} run=${run} id=${one.id} />`}
    </div>
    ${outcome}`;
}

function What({ run, command }) {
  const verb = command.kind[0].toUpperCase() + command.kind.slice(1);
  return html`${verb} <${Ids} ids=${command.parents} />${command.more > 0 && `by ${number(command.more)} ${run.unit}`}${command.instruction && html`: <q>${command.instruction}</q>`}`;
}

function Fate({ run, command }) {
  const { child, id } = command, goes = run.live || run.state === "starting";
  if (command.refusal) return html`<span class="tag bad">refused</span> ${command.refusal}`;
  if (child) return html`<${Id} id=${id}>Individual ${id}<//>: <${Outcome} one=${child} digits=${run.digits} />${child.status !== "ok" && html` <span class="reason">${child.note}</span>`}`;
  if (!command.waiting && command.paces) return "Done";
  if (!command.waiting && !command.breeds) {
    const latest = run.commands.findLast((one) => !one.breeds && !one.waiting && !one.refusal && one.parents[0] === command.parents[0]);
    return latest === command ? `Holds from ${run.poet ? "iteration" : "individual"} ${command.at}` : "Replaced by a later command";
  }
  if (!goes) return html`Waits for the run to start again ${command.waiting && html`<button onClick=${() => withdraw(run, command.name).catch(run.refresh)}>Withdraw</button>`}`;
  if (command.waiting) return html`<span class="pending">Sent</span>`;
  const ahead = id > run.count ? `, after ${number(id - run.count)} more` : "";
  return html`<span class="pending">${id == null ? "Being made" : `Will be individual ${id}${ahead}`}</span>`;
}

export function RecentCommands({ run }) {
  const commands = run.commands.filter((command) => mine.has(command.name) && command.parents.length).slice(-RECENT);
  return html`<ul class="recent" aria-label="Your commands" aria-live="polite">
    ${commands.map((command) => html`<li key=${command.name}><span><${What} run=${run} command=${command} /></span><span><${Fate} run=${run} command=${command} /></span></li>`)}
  </ul>`;
}

export function Commands({ run }) {
  const row = (command) => [html`<${What} run=${run} command=${command} />`, html`<${Fate} run=${run} command=${command} />`];
  const preferences = [["Favoured", run.favoured], ["Banned", run.banned]].filter(([, ids]) => ids.length);
  return html`<section class="card">
    ${preferences.map(([title, ids]) => html`<p><b>${title}:</b> <${Ids} ids=${ids} /></p>`)}
    ${run.commands.length
      ? html`<${Table} head=${["Command, the latest first", "Outcome"]} rows=${run.commands.toReversed().map(row)} />`
      : html`<p>Nobody has steered this run. Pick one from <a href=${link({ view: run.has_map ? "map" : "individuals" })}>${run.has_map ? "the map" : "the individuals"}</a> to mutate, cross, edit, favour or ban it.</p>`}
    ${run.command_count > run.commands.length && html`<p class="quiet">The log holds ${number(run.command_count - run.commands.length)} earlier ones.</p>`}
    ${!run.steerable && html`<${Unsteerable} run=${run} />`}
  </section>`;
}
