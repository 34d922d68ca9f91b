// The Progress and Compare views: the curves and yields of one run, or of two side by side.

import { settingText, useSettings } from "./lists.js";
import { Answered, Choice, Notice, Table, totals, useInks, useSize } from "./parts.js";
import { Plot } from "./plot.js";
import { freshLink, go } from "./route.js";
import { address, useAnswer, useRun } from "./server.js";
import { digitsFor, dollars, duration, html, number } from "./text.js";
import { useEffect, useRef } from "./vendor/preact.js";
import uPlot from "./vendor/uplot.js";

const AGAINST = {
  evaluated: ["Children", number],
  seconds: ["Time", duration],
  tokens: ["Tokens", number],
  dollars: ["Dollars", (value) => `$${number(value, 3)}`],
};
const CURVES = {
  "Best fitness": (point) => point.best,
  "QD score": (point) => point.qd_score,
  "Niches filled": (point) => point.niches,
  "Valid children (%)": (point) => (point.evaluated ? (100 * point.valid) / point.evaluated : null),
};
const OF_THE_MAP = ["QD score", "Niches filled"];
const HARMLESS = ["seeds", "description"]; // differences of two tasks that leave their scores comparable

const useProgress = (run) => useAnswer(address("progress", { run: run.name }), run.version);

export function Progress({ run, route }) {
  return html`<${Answered} answer=${useProgress(run)}>${(progress) => html`
    <${Curves} runs=${[run]} route=${route} histories=${[[run.name, progress.history]]} />
    <${Yield} title="Yield" rows=${progress.yield} />`}<//>`;
}

function Curves({ runs, route, histories }) {
  const titles = Object.keys(CURVES).filter((title) => runs.some((run) => run.has_map) || !OF_THE_MAP.includes(title));
  const against = Object.hasOwn(AGAINST, route.get("against")) ? route.get("against") : "evaluated";
  const isFlat = histories.every(([, history]) => history[0][against] === history.at(-1)[against]);
  const isPositive = histories.every(([, history]) => history.every((point) => point.best > 0));
  const isLog = (title) => isPositive && title === "Best fitness" && route.get("scale") === "log";
  return html`<section class="card">
    <div class="controls">
      <${Choice} label="Against" value=${against} options=${Object.entries(AGAINST).map(([key, [words]]) => [key, words])} onChange=${(against) => go({ against })} />
      ${isPositive && html`<${Choice} label="Fitness" value=${route.get("scale")} options=${[["", "linear"], ["log", "logarithmic"]]} onChange=${(scale) => go({ scale })} />`}
    </div>
    ${isFlat
      ? html`<p class="quiet">There is no curve to draw: no ${against === "dollars" ? "call with a known price" : AGAINST[against][0].toLowerCase()} so far.</p>`
      : html`<div class="curves">${titles.map((title) => html`<${Curve} key=${title} title=${title} digits=${title === "Best fitness" ? Math.max(...runs.map((run) => run.digits)) : 5} isLog=${isLog(title)} against=${against} histories=${histories} />`)}</div>`}
    ${runs.some((run) => run.poet) && html`<p class="quiet">In POET, the best is that of the new environments, once there is one.</p>`}
  </section>`;
}

function Curve({ title, digits, isLog, against, histories }) {
  const parent = useRef(), chart = useRef(), { width } = useSize(parent), inks = useInks();
  const [words, format] = AGAINST[against];
  const tables = histories.map(([, history]) => {
    const values = new Map(history.map((point) => [point[against], CURVES[title](point)]).sort(([a], [b]) => a - b));
    return [[...values.keys()], [...values.values()]];
  });
  useEffect(() => {
    if (!width) return;
    const axis = { stroke: inks.quiet, grid: { stroke: inks.line, width: 1 }, ticks: { show: false } };
    const line = ([label], at) => ({ label, stroke: at ? inks.second : inks.accent, dash: at ? [7, 3] : [], width: 2, spanGaps: true, value: (_, value) => number(value, digits) });
    const options = {
      width,
      height: 220,
      padding: [10, 24, 0, 0],
      scales: { x: { time: false }, y: { distr: isLog ? 3 : 1 } },
      cursor: { sync: { key: "run" }, drag: { x: false } },
      axes: [{ ...axis, size: 30, space: 80, values: (_, ticks) => ticks.map((tick) => format(tick)) }, { ...axis, size: 29 + 7 * digits, values: (_, ticks) => ticks.map((tick) => (tick == null ? "" : number(tick, digits))) }],
      series: [{ label: words, value: (_, value) => (value == null ? "–" : format(value)) }, ...histories.map(line)],
    };
    chart.current = new uPlot(options, uPlot.join(tables), parent.current);
    return () => chart.current.destroy();
  }, [width, digits, isLog, against, inks.ink, histories.map(([name]) => name).join()]);
  useEffect(() => chart.current?.setData(uPlot.join(tables)), histories.map(([, history]) => history));
  return html`<figure><figcaption>${title}</figcaption><div ref=${parent} /></figure>`;
}

function Yield({ title, rows }) {
  const share = (count, of) => html`${number(count)}${of > 0 && html` <small>${Math.round((100 * count) / of)} %</small>`}`;
  const row = (one) => [
    one.operator,
    one.model ?? "none",
    number(one.children),
    share(one.valid, one.children),
    share(one.elites, one.children),
    ...[one.records, one.calls, one.prompt_tokens, one.reply_tokens].map((count) => number(count)),
    dollars(one.dollars),
  ];
  return rows.length > 0 && html`<section class="card">
    <h2>${title}</h2>
    <${Table} head=${["Operator", "Model", "Children", "Valid", "Elites", "Records", "Calls", "Tokens in", "Tokens out", "Cost"]} numbers=${[2, 3, 4, 5, 6, 7, 8, 9]} rows=${rows.map(row)} />
    <p class="quiet">Elites were kept when they were made, and records were the best so far.</p>
  </section>`;
}

export function Compare({ run, route, names }) {
  const others = names.filter((name) => name !== run.name), overview = useAnswer(route.has("with") ? null : "api/overview");
  const begun = overview.data?.filter((one) => one.name !== run.name && one.count);
  const name = route.get("with") ?? (begun && ((begun.find((one) => one.task === run.task) ?? begun[0])?.name ?? others[0]));
  const { run: other, error } = useRun(name);
  if (!others.length) return html`<${Notice}>To set two runs side by side, give both: <code>ulmus ui DIR OTHER</code>, or the folder that holds them.<//>`;
  return html`
    <div class="controls"><${Choice} label="Beside" value=${name} options=${others.map((one) => [one, one])} onChange=${(name) => go({ with: name })} /></div>
    ${error && html`<${Notice} kind="bad">${error}<//>`}
    ${other && (other.count ? html`<${Both} key=${name} runs=${[run, other]} route=${route} />` : html`<${Notice}>${other.error || `${name} has nothing to show yet.`}<//>`)}`;
}

/** What to know before two runs' numbers are set side by side. */
function TaskDifferences({ runs, answer }) {
  const [one, other] = runs, list = new Intl.ListFormat("en");
  function said({ different, unknown }) {
    if (one.task !== other.task && (one.poet !== other.poet || [...different, ...unknown].includes("scorer"))) {
      return `These runs have different tasks, ${one.task} and ${other.task}, so their scores cannot be compared.`;
    }
    const differ = different.length ? `These runs differ in their ${list.format(different)}. ` : "";
    if (different.some((part) => !HARMLESS.includes(part))) return `${differ}So their scores cannot be compared.`;
    if (unknown.length) return `${differ}One of them has no record of its ${list.format(unknown)}, so their scores may not be comparable.`;
    return differ && `${differ}Their scores can be compared, but they did not start alike.`;
  }
  return html`<${Answered} answer=${answer}>${(parts) => said(parts) && html`<${Notice} kind="warning">${said(parts)}<//>`}<//>`;
}

function Both({ runs, route }) {
  const curves = runs.map(useProgress), progress = curves.map(({ data }) => data), settings = runs.map(useSettings);
  const parts = useAnswer(address("differences", { run: runs[0].name, other: runs[1].name }), runs.map((run) => `${run.epoch} ${run.state}`).join());
  const beside = (pairs) => [...new Set(pairs.flat().map(([name]) => name))].map((name) => [name, ...pairs.map((some) => new Map(some).get(name) ?? "")]);
  const texts = settings.map(({ data }) => Object.entries(data ?? {}).map(([name, value]) => [name, settingText(value)]));
  const differences = beside(texts).filter(([, own, other]) => own !== other), areLoaded = settings.every(({ data }) => data);
  const maps = runs.map((run) => useAnswer(run.has_map ? address("map", { run: run.name }) : null, run.mapVersion));
  const isAlike = runs[0].poet === runs[1].poet && parts.data && Object.values(parts.data).flat().every((part) => HARMLESS.includes(part));
  const head = (title) => [title, ...runs.map((run) => run.name)], digits = digitsFor(runs.map((run) => run.progress.best));
  const faults = runs.flatMap((run, at) => [["settings", settings[at]], ["curves", curves[at]]].filter(([, { error }]) => error)
    .map(([what, { error }]) => html`<${Notice} kind="bad">The ${what} of ${run.name} could not be loaded: ${error}<//>`));
  return html`
    <${TaskDifferences} runs=${runs} answer=${parts} />
    ${faults}
    <div class="halves">
      <section class="card"><${Table} head=${head("Total")} numbers=${[1, 2]} rows=${beside(runs.map((run) => totals({ ...run, digits: Math.max(digits, run.digits) })))} /></section>
      ${areLoaded && html`<section class="card verbatim differing">${differences.length ? html`<${Table} head=${head("Setting that differs")} rows=${differences} />` : "No setting differs."}</section>`}
    </div>
    ${progress.every(Boolean) && html`<${Curves} runs=${runs} route=${route} histories=${runs.map((run, at) => [run.name, progress[at].history])} />`}
    <div class="halves">${runs.map((run, at) => run.has_map && html`<${SmallMap} run=${run} answer=${maps[at]} beside=${isAlike && maps[1 - at].data} />`)}</div>
    ${runs.map((run, at) => progress[at] && html`<${Yield} title="Yield of ${run.name}" rows=${progress[at].yield} />`)}`;
}

const SmallMap = ({ run, answer, beside }) => html`<section class="card small">
  <h2>${run.name}</h2>
  <${Answered} answer=${answer}>
    ${(map) => html`<${Plot} run=${run} map=${map} beside=${beside} onPick=${(id) => location.assign(freshLink({ run: run.name, id }))} />`}
  <//>
</section>`;
