// The page's frame: the choice of run, that run's state, and the tabs of its views.

import { useTrouble } from "./connection.js";
import { Compare, Progress } from "./curves.js";
import { Found, Ideas } from "./ideas.js";
import { Panel } from "./individual.js";
import { Family } from "./family.js";
import { Failures, Individuals, Settings } from "./lists.js";
import { MapView, momentOf } from "./map.js";
import { Overview } from "./overview.js";
import { Answered, Choice, Id, Notice, RunState, Tabs, totals } from "./parts.js";
import { freshLink, go, link, useRoute, whole } from "./route.js";
import { address, useAnswer, useRun, useTick } from "./server.js";
import { Commands, RunControls } from "./steering.js";
import { html, number, ofBudget } from "./text.js";
import { render, useEffect, useErrorBoundary, useState } from "./vendor/preact.js";

const VIEWS = { map: MapView, ideas: Ideas, family: Family, progress: Progress, individuals: Individuals, failures: Failures, commands: Commands, compare: Compare, settings: Settings };
const RUNS_POLL = [5000, 20000]; // milliseconds between two looks for new runs, attended and not
const ONLY_FOR_COMMANDS = "The run was started to carry out your commands, and makes no children of its own.";
const CAPS = { budget_time: "--budget-time", budget_calls: "--budget-calls", budget_tokens: "--budget-tokens", budget_dollars: "--budget-dollars" };

function App() {
  const route = useRoute(), [tick] = useTick(...RUNS_POLL), runs = useAnswer("api/runs", tick), trouble = useTrouble();
  const name = route.get("run") ?? (runs.data?.length === 1 ? runs.data[0] : null);
  useEffect(() => {
    document.title = name ? `${name} · Ulmus` : "Ulmus";
    if (name && !route.has("run")) go({ run: name }, { replace: true });
  }, [name, route.has("run")]);
  const page = (names) => (name == null ? html`<${Overview} tick=${tick} />` : html`<${Run} key=${name} name=${name} names=${names} route=${route} />`);
  return html`
    <div class="trouble">${trouble && html`<${Notice} kind="bad">${trouble}<//>`}</div>
    <${Answered} answer=${runs}>${page}<//>`;
}

function Run({ name, names, route }) {
  const { run, error } = useRun(name);
  const pick = (run) => location.assign(freshLink({ run, view: route.get("view") }));
  return html`
    <header>
      <img src="icon.svg" alt="Ulmus" width="22" height="22" />
      <h1>${name}${run?.task && run.task !== name && html` <small>${run.task}</small>`}</h1>
      ${run && html`<${RunState} state=${run.only_for_commands && run.state === "pausing" ? "working" : run.state} />`}
      ${(names.length > 1 || !names.includes(name)) && html`<${Choice} label="Run" value=${name} options=${names.map((one) => [one, one])} onChange=${pick} /> <a href="#">All runs</a>`}
      ${run?.count > 0 && html`<${RunControls} run=${run} />`}
    </header>
    ${run?.count > 0 && run.budget != null && html`<progress aria-label="Share of the budget" value=${run.step} max=${run.budget || 1} />`}
    <div class="page">
      ${error && html`<${Notice} kind="bad">${error}<//>`}
      ${run ? html`<${State} run=${run} />` : !error && html`<p class="quiet">Loading…</p>`}
      ${run?.count > 0 && html`<${Body} key=${run.epoch} run=${run} names=${names} route=${route} />`}
    </div>`;
}

function pausing(run) {
  const pause = run.commands?.findLast((one) => one.paces), left = pause?.at - run.count;
  if (run.only_for_commands) return ONLY_FOR_COMMANDS;
  if (pause?.kind !== "pause") return "";
  if (run.poet) return "The run pauses when this iteration ends.";
  if (pause.waiting) return "The run takes the pause as its next child comes in. Those in flight are then finished.";
  return left > 0 ? `The run pauses after ${left > 1 ? `${number(left)} more children, which are` : "one more child, which is"} in flight.` : "";
}

function State({ run }) {
  const { evaluated, valid } = run.progress ?? {};
  const again = run.steerable ? "Resume it here, or run the same command." : "Run the same command to carry on.";
  const words = {
    empty: run.task
      ? "The run ended before its seeds were scored. Its command said why. Mend that, and run it again."
      : `No run has started in ${run.folder} yet. This page will show it when one does.`,
    starting: run.count ? "Loading the task." : "The run is starting: it loads its model and scores its seeds.",
    finished: run.early_end,
    pausing: pausing(run),
    paused: run.only_for_commands && ONLY_FOR_COMMANDS,
    interrupted: `The run stopped after ${number(run.step)}${ofBudget(run)} ${run.unit}: it was interrupted, or its process died. Finished work is safe. ${again}`,
    stopped: CAPS[run.ended_by] ? `The run stopped at its cap. To carry on, run it with a higher ${CAPS[run.ended_by]}.` : "The run has reached its target.",
  }[run.state];
  return html`
    ${run.error && html`<${Notice} kind="bad">${run.error}<//>`}
    ${run.warning && html`<${Notice} kind="warning">${run.warning[0]} <small aria-hidden="true">${Math.round(run.warning[1])} s ago</small><//>`}
    ${words && html`<${Notice} kind=${run.state === "interrupted" ? "warning" : ""}>${words}<//>`}
    ${evaluated > 0 && !valid && html`<${Notice} kind="warning">
      ${evaluated > 1 ? `All ${number(evaluated)} children have` : "The one child has"} ${run.poet ? "been rejected" : "failed"}, so there ${run.has_map ? "are only seeds in the map" : "is only the seed"}.${" "}
      <a href=${link({ view: "failures" })}>See why</a>.
    <//>`}`;
}

function Body({ run, names, route }) {
  const isOffered = (view) => Object.hasOwn(VIEWS, view) && (view !== "map" || run.has_map);
  const view = isOffered(route.get("view")) ? route.get("view") : run.has_map ? "map" : "ideas", id = whole(route.get("id"));
  // Beside the map, the panel speaks of the moment and the slice that the map shows.
  const moment = view === "map" ? momentOf(route) : { slice: [] }, [mapBest, setMapBest] = useState();
  const chosen = useAnswer(id == null ? null : address(`individuals/${id}`, { run: run.name, ...moment }), `${run.mapVersion} ${run.best} ${id < run.count}`);
  const gain = useAnswer(run.poet ? null : address("gain", { run: run.name }), JSON.stringify([run.best, run.progress.best, run.evidence.gain, run.totals, run.state]));
  const failed = run.progress.evaluated - run.progress.valid;
  const counted = (words, count) => html`${words}${count > 0 && html` <span class="count">${number(count)}</span>`}`;
  const tabs = [
    run.has_map && ["map", "Map"],
    run.poet ? ["family", "Family"] : ["ideas", "Ideas"],
    ["progress", "Progress"],
    ["individuals", "Individuals"],
    ["failures", counted("Failures", failed)],
    ["commands", counted("Commands", run.command_count)],
    ["compare", "Compare"],
    ["settings", "Settings"],
  ];
  return html`
    ${!run.poet && html`<${Safely}><${Found} run=${run} answer=${gain} /><//>`}
    <dl class="totals">
      ${totals(run).map(([title, value]) => html`<div><dt>${title}</dt><dd>${title.startsWith("Best") ? html`<${Id} id=${run.best}>${value}<//>` : value}</dd></div>`)}
    </dl>
    ${Object.entries(run.evidence).map(([title, words]) => html`<p class="evidence ${["unverified", "caution"].includes(title) ? "notice warning" : "quiet"}"><b>${title}:</b> ${words}.</p>`)}
    <${Tabs} label="Views" name="view" value=${view} tabs=${tabs} />
    <div class="columns ${id != null || view === "map" ? "two" : ""}">
      <main><${Safely} key=${view}><${VIEWS[view]} run=${run} route=${route} names=${names} chosen=${chosen.data} gain=${gain} onBest=${setMapBest} /><//></main>
      ${(id != null || view === "map") && html`<${Safely} key=${id == null}><${Panel} run=${run} route=${route} id=${id} answer=${chosen} moment=${moment} mapBest=${mapBest} /><//>`}
    </div>`;
}

function Safely({ children }) {
  const [error] = useErrorBoundary((error) => console.error(error));
  return error ? html`<${Notice} kind="bad">This part cannot be shown: ${String(error)}<//>` : children;
}

render(html`<${App} />`, document.body);
