// Giving orders, and following what becomes of them.

import { Code } from "./code.js";
import { Id, Ids, Notice, Outcome, submitting, Table } from "./parts.js";
import { go, link } from "./route.js";
import { send, withdraw } from "./server.js";
import { html, number } from "./text.js";
import { useState } from "./vendor/preact.js";

const RECENT = 3;
const mine = new Set(); // the names of the orders that this page gave
const drafts = new Map(); // of edits, which outlive a look at another individual

/** `give` says whether the order was sent. */
function useOrders(run) {
  const [{ busy, error }, setState] = useState({});
  async function give(order) {
    if (busy) return false;
    setState({ busy: true });
    const failure = await send(run, order).then((name) => void mine.add(name), (error) => error.message);
    setState({ error: failure });
    return !failure;
  }
  return [give, error && html`<${Notice} kind="bad">${error}<//>`];
}

export function RunControls({ run }) {
  const [give, problem] = useOrders(run);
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
  To steer this run, start it again, or serve it with <code>--task ${run.built_in ? run.task : "TASK"}</code>.
</p>`;

export function Steer({ run, one, mate }) {
  const [give, problem] = useOrders(run);
  if (!run.steerable) return html`<${Unsteerable} run=${run} />`;
  const crossing = mate != null && mate !== one.id, takesWords = run.can_instruct && !(crossing && run.poet);
  async function breed({ words }) {
    const order = crossing ? { kind: "cross", parents: [mate, one.id] } : { kind: "mutate", parents: [one.id] };
    if ((await give({ ...order, instruction: words?.value.trim() ?? "" })) && crossing) go({ mate: null });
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
      placeholder=${run.poet ? "A caption for its child, such as: many holes and a hill" : crossing ? "How to combine them, if you like" : "Ask for a change, in plain words"} />`}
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
  const key = `${run.name} ${run.epoch} ${one.id}`, [give, problem] = useOrders(run);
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

function What({ run, order }) {
  const verb = order.kind[0].toUpperCase() + order.kind.slice(1);
  return html`${verb} <${Ids} ids=${order.parents} />${order.more > 0 && `by ${number(order.more)} ${run.unit}`}${order.instruction && html`: <q>${order.instruction}</q>`}`;
}

function Fate({ run, order }) {
  const { child, id } = order, goes = run.live || run.state === "starting";
  if (order.refusal) return html`<span class="tag bad">refused</span> ${order.refusal}`;
  if (child) return html`<${Id} id=${id}>Individual ${id}<//>: <${Outcome} one=${child} />`;
  if (!order.waiting && order.paces) return "Done";
  if (!order.waiting && !order.breeds) {
    const latest = run.orders.findLast((one) => !one.breeds && !one.waiting && !one.refusal && one.parents[0] === order.parents[0]);
    return latest === order ? `Holds from ${run.poet ? "iteration" : "individual"} ${order.at}` : "Replaced by a later order";
  }
  if (!goes) return html`Waits for the run to start again ${order.waiting && html`<button onClick=${() => withdraw(run, order.name).catch(run.refresh)}>Withdraw</button>`}`;
  if (order.waiting) return html`<span class="pending">Sent</span>`;
  const ahead = id > run.count ? `, after ${number(id - run.count)} more` : "";
  return html`<span class="pending">${id == null ? "Being made" : `Will be individual ${id}${ahead}`}</span>`;
}

export function RecentOrders({ run }) {
  const orders = run.orders.filter((order) => mine.has(order.name) && order.parents.length).slice(-RECENT);
  return html`<ul class="recent" aria-label="Your orders" aria-live="polite">
    ${orders.map((order) => html`<li key=${order.name}><span><${What} run=${run} order=${order} /></span><span><${Fate} run=${run} order=${order} /></span></li>`)}
  </ul>`;
}

export function Orders({ run }) {
  const row = (order) => [html`<${What} run=${run} order=${order} />`, html`<${Fate} run=${run} order=${order} />`];
  const stances = [["Favoured", run.favoured], ["Banned", run.banned]].filter(([, ids]) => ids.length);
  return html`<section class="card">
    ${stances.map(([title, ids]) => html`<p><b>${title}:</b> <${Ids} ids=${ids} /></p>`)}
    ${run.orders.length
      ? html`<${Table} head=${["Order, the latest first", "Outcome"]} rows=${run.orders.toReversed().map(row)} />`
      : html`<p>Nobody has steered this run. Pick an elite on <a href=${link({ view: "map" })}>the map</a> to mutate, cross, edit, favour or ban it.</p>`}
    ${run.ordered > run.orders.length && html`<p class="quiet">The log holds ${number(run.ordered - run.orders.length)} earlier ones.</p>`}
    ${!run.steerable && html`<${Unsteerable} run=${run} />`}
  </section>`;
}
