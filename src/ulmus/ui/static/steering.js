// The controls that send a person's commands to a run, and the lists that show their outcomes.

import { Code } from "./code.js";
import { Id, Ids, Notice, Outcome, submitting, Table } from "./parts.js";
import { go, link } from "./route.js";
import { send, withdraw } from "./server.js";
import { html, number } from "./text.js";
import { useState } from "./vendor/preact.js";

const RECENT = 3;
const mine = new Set(); // the names of the commands that this page gave
const drafts = new Map(); // of edits, which outlive a look at another individual

/** Returns `give`, which sends a command and says whether that worked, and the latest error. */
function useCommands(run) {
  const [{ busy, error }, setState] = useState({});
  async function give(command) {
    if (busy) return false;
    setState({ busy: true });
    const failure = await send(run, command).then((name) => void mine.add(name), (error) => error.message);
    setState({ error: failure });
    return !failure;
  }
  return [give, error && html`<${Notice} kind="bad">${error}<//>`];
}

export function RunControls({ run }) {
  const [give, problem] = useCommands(run);
  if (!run.steerable || run.state === "stopped") return null;
  const goes = run.state === "running";
  return html`<div class="steer-run">
    ${(goes || !run.finished) && html`<button onClick=${() => give({ kind: goes ? "pause" : "resume" })}>${goes ? "Pause" : "Resume"}</button>`}
    ${!goes && run.finished && run.live && html`<button onClick=${() => give({ kind: "resume" })}>Finish</button>`}
    <form class="row" onSubmit=${submitting(({ more }) => give({ kind: "extend", more: more.valueAsNumber }))}>
      <button>Extend by</button>
      <input name="more" type="number" aria-label="More ${run.unit}" min="1" max="10000000" defaultValue="100" required />
    </form>
    ${problem}
  </div>`;
}

const Unsteerable = ({ run }) => html`<p class="quiet hint">
  To steer this run, start it again${(run.built_in || !run.poet) && html`, or serve it with <code>--task ${run.built_in ? run.task : "TASK"}</code>`}.
</p>`;

export function Steer({ run, one, mate }) {
  const [give, problem] = useCommands(run);
  if (!run.steerable) return html`<${Unsteerable} run=${run} />`;
  const crossing = mate != null && mate !== one.id, takesWords = run.can_instruct && !(crossing && run.poet);
  async function breed({ words }) {
    const command = crossing ? { kind: "cross", parents: [mate, one.id] } : { kind: "mutate", parents: [one.id] };
    if ((await give({ ...command, instruction: words?.value.trim() ?? "" })) && crossing) go({ mate: null });
  }
  const stance = (kind, holds, words) =>
    html`<button type="button" onClick=${() => give({ kind: holds ? "release" : kind, parents: [one.id] })}>${words[Number(holds)]}</button>`;
  const onKeyDown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    event.target.form.requestSubmit();
  };
  return html`<form class="steer" onSubmit=${submitting(breed)}>
    ${takesWords && html`<textarea name="words" rows="2" maxlength="4000" aria-label="Instruction" onKeyDown=${onKeyDown}
      placeholder=${run.suffix === ".rows" ? "A caption for its child, such as: many holes and a hill" : crossing ? "How to combine them, if you like" : "Ask for a change, in plain words"} />`}
    <div class="row">
      <button class="primary">${crossing ? `Cross ${mate} and ${one.id}` : "Mutate"}</button>
      ${run.can_cross && html`<button type="button" aria-pressed=${mate != null} onClick=${() => go({ mate: mate == null ? one.id : null })}>${mate == null ? "Cross with…" : "Cancel the cross"}</button>`}
      ${stance("favour", run.favoured.includes(one.id), ["Favour", "Stop favouring"])} ${stance("ban", run.banned.includes(one.id), ["Ban", "Lift the ban"])}
    </div>
    ${!run.can_instruct && html`<small>This run has no model, so it takes no words${run.can_cross ? "" : " and cannot cross"}.</small>`}
    ${mate === one.id && html`<${Notice}>Now pick the other parent.<//>`} ${problem}
  </form>`;
}

export function Editable({ run, one }) {
  const key = `${run.name} ${run.epoch} ${one.id}`, [give, problem] = useCommands(run);
  const [editing, setEditing] = useState(drafts.has(key));
  const leave = () => {
    drafts.delete(key);
    setEditing(false);
  };
  const submit = async () => (await give({ kind: "edit", parents: [one.id], genome: drafts.get(key) ?? one.genome })) && leave();
  if (!one.genome) return html`<p class="quiet">No genome was made.</p>`;
  return html`
    <${Code} text=${drafts.get(key) ?? one.genome} suffix=${run.suffix} label="Genome" onChange=${editing ? (text) => drafts.set(key, text) : null} />
    ${editing && run.suffix === ".rows" && html`<p class="quiet">H is hard ground, S is soft, and - is empty.</p>`}
    ${editing && one.frozen && html`<p class="quiet">Only what is between the EVOLVE-BLOCK markers is taken.</p>`}
    <div class="row">
      ${(editing || (run.steerable && (one.status === "ok" || !run.poet))) &&
      html`<button class=${editing ? "primary" : ""} onClick=${editing ? submit : () => setEditing(true)}>${editing ? "Submit as a child" : "Edit by hand"}</button>`}
      ${editing && html`<button onClick=${leave}>Discard</button>`}
    </div>
    ${problem}`;
}

function What({ run, command }) {
  const verb = command.kind[0].toUpperCase() + command.kind.slice(1);
  return html`${verb} <${Ids} ids=${command.parents} />${command.more > 0 && `by ${number(command.more)} ${run.unit}`}${command.instruction && html`: <q>${command.instruction}</q>`}`;
}

function Fate({ run, command }) {
  const { child, id } = command, goes = run.live || run.state === "starting";
  if (command.refusal) return html`<span class="tag bad">refused</span> ${command.refusal}`;
  if (child) return html`<${Id} id=${id}>Individual ${id}<//>: <${Outcome} one=${child} />`;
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
  const stances = [["Favoured", run.favoured], ["Banned", run.banned]].filter(([, ids]) => ids.length);
  return html`<section class="card">
    ${stances.map(([title, ids]) => html`<p><b>${title}:</b> <${Ids} ids=${ids} /></p>`)}
    ${run.commands.length
      ? html`<${Table} head=${["Command, the latest first", "Outcome"]} rows=${run.commands.toReversed().map(row)} />`
      : html`<p>Nobody has steered this run. Pick an elite on <a href=${link({ view: "map" })}>the map</a> to mutate, cross, edit, favour or ban it.</p>`}
    ${run.command_count > run.commands.length && html`<p class="quiet">The log holds ${number(run.command_count - run.commands.length)} earlier ones.</p>`}
    ${!run.steerable && html`<${Unsteerable} run=${run} />`}
  </section>`;
}
