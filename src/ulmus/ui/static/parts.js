// Small pieces that several views use.

import { useTrouble } from "./connection.js";
import { link } from "./route.js";
import { picture } from "./server.js";
import { digitsFor, dollars, duration, html, number, ofBudget } from "./text.js";
import { useLayoutEffect, useState } from "./vendor/preact.js";

export const Notice = ({ kind = "", children }) =>
  html`<p class="notice ${kind}" role=${kind === "bad" ? "alert" : "status"}>${children}</p>`;

/** Shows a request's answer once it has come, through its child, which is a function of the data. */
export function Answered({ answer, children }) {
  return html`
    ${answer.error && html`<${Notice} kind="bad">${answer.error}<//>`}
    ${answer.data ? children(answer.data) : !answer.error && html`<p class="quiet">Loading…</p>`}`;
}

export const Id = ({ id, children }) => html`<a href=${link({ id })}>${children ?? id}</a>`;

export const Ids = ({ ids }) => ids.map((id, at) => html`${at ? ", " : ""}<${Id} id=${id} />`);

/** A run's state, which nobody knows while the server does not answer. */
export function RunState({ state }) {
  const shown = useTrouble() ? "unknown" : state;
  return html`<span class="state ${shown}" role="status">${shown}</span>`;
}

export const Outcome = ({ one, digits }) => (one.status === "ok" ? number(one.fitness, digits) : html`<span class="tag ${one.status === "screened" ? "" : "bad"}">${one.status}</span>`);

export const Operator = ({ name }) => (name === "person" ? html`<span class="tag person">person</span>` : name);

export const Maker = ({ one }) => html`<${Operator} name=${one.operator} />${one.move && html` <span class="tag">${one.move}</span>`}`;

export const Note = ({ one }) => html`${one.idea && html`<div class="verbatim">${one.idea}</div>`}<span class="quiet">${one.note}</span>`;

/** An image that takes no room while it is missing, and is asked for again when the run has drawn more. */
export function Picture({ run, ...image }) {
  const [failed, setFailed] = useState(), attempt = `${image.src} ${run.pictures.last}`;
  return failed !== attempt && html`<img key=${image.src} ...${image} onError=${() => setFailed(attempt)} />`;
}

export const Thumbnail = ({ run, id }) =>
  run.small === "picture" && html`<${Picture} run=${run} class="thumbnail" loading="lazy" alt="" src=${picture(run, id, "small.png")} />`;

/** `options` are pairs of a value and its words. */
export const Choice = ({ label, value, options, onChange }) => html`
  <label class="choice"><span>${label}</span>
    <select value=${value ?? ""} onChange=${(event) => onChange(event.target.value || null)}>
      ${options.map(([value, words]) => html`<option value=${value}>${words}</option>`)}
    </select>
  </label>`;

export const Tabs = ({ label, name, value, tabs }) => html`
  <nav class="tabs" aria-label=${label}>
    ${tabs.filter(Boolean).map(([key, words]) => html`<a key=${key} href=${link({ [name]: key })} aria-current=${key === value ? "page" : null}>${words}</a>`)}
  </nav>`;

/** `numbers` are the columns that are set to the right. With `keys`, a row keeps the focus as others arrive. */
export const Table = ({ head, rows, keys = [], numbers = [] }) => {
  const side = (at) => (numbers.includes(at) ? "figure" : null);
  return html`<div class="wide"><table>
    <thead><tr>${head.map((title, at) => html`<th class=${side(at)}>${title}</th>`)}</tr></thead>
    <tbody>${rows.map((row, at) => html`<tr key=${keys[at]}>${row.map((cell, at) => html`<td class=${side(at)}>${cell}</td>`)}</tr>`)}</tbody>
  </table></div>`;
};

/** A form's handler. `action` gets its fields. */
export const submitting = (action) => (event) => {
  event.preventDefault();
  action(event.target.elements);
};

/** Looks up a measure's labels. Its name may be one that every object has, such as "constructor". */
export const axisOf = (run, name) => (Object.hasOwn(run.measures, name) ? run.measures[name] : null);

export function totals(run) {
  const { progress, cost } = run;
  return [
    [run.poet ? "Iterations" : "Children", html`${number(run.step)}<small>${ofBudget(run)}</small>`],
    run.poet ? ["Admitted", html`${number(progress.valid)}<small> of ${number(progress.evaluated)}</small>`] : ["Valid", number(progress.valid)],
    !run.poet && run.has_map && ["Niches", number(progress.niches)],
    !run.poet && run.has_map && ["QD score", number(progress.qd_score)],
    !run.poet && [run.has_map ? "Best" : "Best, on the selection examples", number(progress.best, run.digits)],
    ...Object.entries(run.totals).map(([title, value]) => [title, value == null ? "failed" : number(value, digitsFor(Object.values(run.totals)))]),
    ["Time", duration(run.spend.seconds)],
    ["Model calls", number(cost.calls)],
    cost.dollars !== 0 && ["Spent", dollars(cost.dollars)],
    run.unanswered > 0 && ["Unanswered, at most", dollars(run.unanswered)],
  ].filter(Boolean);
}

export function useSize(ref) {
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setSize({ width: contentRect.width, height: contentRect.height }));
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
  return size;
}

/** It changes with the system's theme, which a canvas does not follow by itself. */
export function useInks() {
  const [, setDark] = useState();
  useLayoutEffect(() => {
    const query = matchMedia("(prefers-color-scheme: dark)");
    query.onchange = () => setDark(query.matches);
    return () => (query.onchange = null);
  }, []);
  const style = getComputedStyle(document.documentElement);
  const names = ["ink", "quiet", "line", "card", "accent", "second", "mark"];
  return Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}
