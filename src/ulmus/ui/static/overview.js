// The table of all the runs that are served.

import { Answered, RunState, Table } from "./parts.js";
import { freshLink } from "./route.js";
import { useAnswer } from "./server.js";
import { dollars, duration, html, number, ofBudget } from "./text.js";

function Result({ run }) {
  const { evaluated, valid } = run.progress;
  const warnings = [
    evaluated > 0 && !valid && `every child ${run.unit === "iterations" ? "was rejected" : "failed"}`,
    run.evidence.unverified && "unverified",
    run.evidence.caution && "failed the held-out check",
  ];
  return html`${warnings.filter(Boolean).map((words) => html`<span class="tag bad">${words}</span>${" "}`)}${run.result}`;
}

export function Overview({ tick }) {
  const answer = useAnswer("api/overview", tick);
  const row = (run) => [
    html`<a href=${freshLink({ run: run.name })}>${run.name}</a>${run.task !== run.name && html` <small>${run.task}</small>`}`,
    html`<${RunState} state=${run.state} />`,
    ...(run.count
      ? [
          html`<${Result} run=${run} />`,
          html`${number(run.step)}<small>${ofBudget(run)} ${run.unit}</small>`,
          duration(run.spend.seconds),
          run.cost.dollars === 0 ? "$0" : dollars(run.cost.dollars),
        ]
      : [run.error, "", "", ""]),
  ];
  return html`
    <header><img src="icon.svg" alt="Ulmus" width="22" height="22" /><h1>Runs</h1></header>
    <main class="page"><${Answered} answer=${answer}>${(runs) => html`<section class="card overview">
      <${Table} head=${["Run", "State", "Result", "Progress", "Time", "Spent"]} numbers=${[3, 4, 5]} rows=${runs.map(row)} />
    </section>`}<//></main>`;
}
