// The views that are lists: individuals, failures and the settings.

import { Answered, axisOf, Choice, Id, Ids, Maker, Note, Notice, Outcome, submitting, Table } from "./parts.js";
import { go, link, whole } from "./route.js";
import { address, useAnswer } from "./server.js";
import { html, measured, number } from "./text.js";
import { useEffect, useLayoutEffect, useRef, useState } from "./vendor/preact.js";

const PAGE = 50, MEASURES = 4;
const TYPING = 400; // milliseconds between two keys, at most

/** The box follows the address, and the address follows the box once the typing pauses. */
function Search({ text }) {
  const box = useRef(), timer = useRef();
  const search = (isTyping) => {
    clearTimeout(timer.current);
    const typed = box.current.value.trim() || null;
    if (typed !== text) go({ text: typed, skip: null }, { replace: isTyping && typed != null && text != null });
  };
  useLayoutEffect(() => {
    if (box.current.value.trim() !== (text ?? "")) box.current.value = text ?? "";
    return () => clearTimeout(timer.current);
  }, [text]);
  const onInput = () => {
    clearTimeout(timer.current);
    timer.current = setTimeout(() => search(true), TYPING);
  };
  return html`<form onSubmit=${submitting(() => search(false))}>
    <input ref=${box} type="search" aria-label="Search" placeholder="Search texts and ideas" onInput=${onInput} />
  </form>`;
}

export function Individuals({ run, route }) {
  const [only, operator, text, order] = ["only", "by", "text", "order"].map((name) => route.get(name));
  const skip = whole(route.get("skip")) ?? 0;
  const filter = { ...(only === "elites" ? { elites: true } : { status: only }), operator, text, best_first: order === "best", skip };
  const answer = useAnswer(address("individuals", { run: run.name, ...filter }), run.version);
  const setFilter = (name) => (value) => go({ [name]: value || null, skip: null });
  function list({ rows, more, operators, statuses }) {
    const names = [...new Set(rows.flatMap((one) => one.measures.map(([name]) => name)))].slice(0, MEASURES);
    const row = (one) => [
      html`<span class="kin"><${Id} id=${one.id} />${one.id === run.best ? html` <span class="tag">${run.poet && one.parents.length ? "best new" : "best"}</span>` : one.elite && html` <span class="tag">elite</span>`}</span>`,
      html`<${Outcome} one=${one} digits=${run.digits} />`,
      ...names.map((name) => measured(new Map(one.measures).get(name), axisOf(run, name))),
      html`<span class="kin"><${Maker} one=${one} /></span>`,
      html`<${Ids} ids=${one.parents} />`,
      html`<${Note} one=${one} />`,
    ];
    return html`<section class="card list" aria-busy=${answer.isOutdated}>
      <div class="controls">
        <${Choice} label="Show" value=${only} options=${[["", "all"], ...["elites", ...statuses].map((one) => [one, one])]} onChange=${setFilter("only")} />
        <${Choice} label="Operator" value=${operator} options=${[["", "any"], ...operators.map((one) => [one, one])]} onChange=${setFilter("by")} />
        <${Choice} label="First" value=${order} options=${[["", "the newest"], ["best", "the best"]]} onChange=${setFilter("order")} />
        <${Search} text=${text} />
        ${answer.isOutdated && html`<span class="pending quiet" role="status">Reading the log</span>`}
      </div>
      ${rows.length ? html`<${Table} head=${["Id", "Fitness", ...names, "Operator", "Parents", run.poet ? "Note" : "Idea or note"]} rows=${rows.map(row)} keys=${rows.map((one) => one.id)} />` : html`<p>There is none.</p>`}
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
  const all = (status) => link({ view: "individuals", only: status, by: null, text: null, skip: null });
  const group = ({ status, count, reasons, rest }) => html`
    <h2><a href=${all(status)}>${status}</a> <small>${number(count)}, or ${number((100 * count) / Math.max(count, run.progress.evaluated), 2)} % of the children</small></h2>
    <div class="reasons"><${Table} head=${["Children", "Reason", "Example"]} numbers=${[0, 2]}
      rows=${[
        ...reasons.map(({ count, text, id }) => [number(count), html`<span class="verbatim">${text}</span>`, html`<${Id} id=${id} />`]),
        ...(rest ? [[number(rest), html`<span class="quiet">Rarer reasons. <a href=${all(status)}>See them all</a>.</span>`, ""]] : []),
      ]} /></div>`;
  return html`<${Answered} answer=${answer}>${({ groups, whole }) => html`<section class="card">
    ${!whole && html`<p class="pending">Reading the log</p>`}
    ${groups.map(group)}
    ${whole && html`<p class="quiet">${groups.length ? "Failures count as one if their exception, or else their feedback, differs only in numbers and names. The first is shown." : "No child has failed."}</p>`}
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
