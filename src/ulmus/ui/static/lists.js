// The views that are lists: individuals, failures and the settings.

import { Answered, axisOf, Choice, Id, Ids, Maker, Note, Notice, Outcome, submitting, Table } from "./parts.js";
import { go, link, whole } from "./route.js";
import { address, useAnswer } from "./server.js";
import { html, measured, number } from "./text.js";
import { useEffect, useState } from "./vendor/preact.js";

const PAGE = 50, MEASURES = 4;

export function Individuals({ run, route }) {
  const [only, operator, text, order] = ["only", "by", "text", "order"].map((name) => route.get(name));
  const skip = whole(route.get("skip")) ?? 0, isPlain = !skip && (only === "elites" || !(only || operator || text || order));
  const filter = { ...(only === "elites" ? { elites: true } : { status: only }), operator, text, best_first: order === "best", skip };
  // A list that may have to read the whole log does not follow a live run.
  const answer = useAnswer(address("individuals", { run: run.name, ...filter }), isPlain ? run.version : null);
  const setFilter = (name) => (value) => go({ [name]: value || null, skip: null });
  const search = submitting(({ text }) => setFilter("text")(text.value.trim()));
  function list({ rows, more, operators, statuses }) {
    const names = [...new Set(rows.flatMap((one) => one.measures.map(([name]) => name)))].slice(0, MEASURES);
    const row = (one) => [
      html`<span class="kin"><${Id} id=${one.id} />${one.elite && html` <span class="tag">elite</span>`}</span>`,
      html`<${Outcome} one=${one} />`,
      ...names.map((name) => measured(new Map(one.measures).get(name), axisOf(run, name))),
      html`<span class="kin"><${Maker} one=${one} /></span>`,
      html`<${Ids} ids=${one.parents} />`,
      html`<${Note} one=${one} />`,
    ];
    return html`<section class="card list">
      <form class="controls" onSubmit=${search}>
        <${Choice} label="Show" value=${only} options=${[["", "all"], ...["elites", ...statuses].map((one) => [one, one])]} onChange=${setFilter("only")} />
        <${Choice} label="Operator" value=${operator} options=${[["", "any"], ...operators.map((one) => [one, one])]} onChange=${setFilter("by")} />
        <${Choice} label="First" value=${order} options=${[["", "the newest"], ["best", "the best"]]} onChange=${setFilter("order")} />
        <input name="text" type="search" aria-label="Search" placeholder="Search texts and ideas" defaultValue=${text} />
      </form>
      ${answer.error && html`<${Notice} kind="bad">${answer.error}<//>`}
      ${rows.length ? html`<${Table} head=${["Id", "Fitness", ...names, "Operator", "Parents", run.poet ? "Note" : "Idea or note"]} rows=${rows.map(row)} />` : html`<p>There is none.</p>`}
      <p class="row">
        ${skip > 0 && html`<a href=${link({ skip: skip > PAGE ? skip - PAGE : null })}>← Previous</a>`}
        ${more && html`<a href=${link({ skip: skip + PAGE })}>Next →</a>`}
        <span class="quiet"><code>ulmus export</code> writes them all to a file.</span>
      </p>
    </section>`;
  }
  return html`<${Answered} answer=${answer}>${list}<//>`;
}

export function Failures({ run }) {
  const [round, setRound] = useState(0);
  const answer = useAnswer(address("failures", { run: run.name, round }), run.version);
  useEffect(() => void (answer.data?.whole === false && setRound(round + 1)), [answer.data]);
  const group = ({ status, count, reasons }) => html`
    <h2><a href=${link({ view: "individuals", only: status, by: null, text: null, skip: null })}>${status}</a> <small>${number(count)}, or ${number((100 * count) / Math.max(count, run.progress.evaluated), 2)} % of the children</small></h2>
    <div class="reasons"><${Table} head=${["Children", "Reason", "Example"]} numbers=${[0, 2]}
      rows=${reasons.map(({ count, text, id }) => [number(count), html`<span class="verbatim">${text}</span>`, html`<${Id} id=${id} />`])} /></div>`;
  return html`<${Answered} answer=${answer}>${({ groups, whole }) => html`<section class="card">
    ${!whole && html`<p class="pending">Reading the log</p>`}
    ${groups.map(group)}
    ${whole && html`<p class="quiet">${groups.length ? "Reasons that differ only in their numbers count as one." : "No child has failed."}</p>`}
  </section>`}<//>`;
}

export function settingText(value) {
  if (Array.isArray(value)) return value.map(settingText).join(", ");
  if (value?.bins && value.low != null) return value.labels?.join(", ") ?? `${number(value.low)} to ${number(value.high)} in ${value.bins} bins`;
  if (value && typeof value === "object") return Object.entries(value).map(([name, part]) => `${name}: ${settingText(part)}`).join("\n");
  return String(value ?? "");
}

export const useSettings = (run) => useAnswer(address("settings", { run: run.name }), `${run.epoch} ${run.budget} ${run.state}`);

export function Settings({ run }) {
  const rows = (settings) =>
    Object.entries({ folder: run.folder, ...settings })
      .filter(([, value]) => value !== false && settingText(value))
      .map(([name, value]) => [name, html`<span class="verbatim">${settingText(value)}</span>`]);
  return html`<${Answered} answer=${useSettings(run)}>${(settings) => html`<section class="card"><${Table} head=${["Setting", "Value"]} rows=${rows(settings)} /></section>`}<//>`;
}
