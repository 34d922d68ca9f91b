// The table of all the runs that are served.

import { Answered, Table } from "./parts.js";
import { freshLink } from "./route.js";
import { useAnswer } from "./server.js";
import { dollars, duration, html, number, ofBudget } from "./text.js";

export function Overview({ tick }) {
  const answer = useAnswer("api/overview", tick);
  const row = (run) => [
    html`<a href=${freshLink({ run: run.name })}>${run.name}</a>`,
    run.task,
    html`<span class="state ${run.state}">${run.state}</span>`,
    ...(run.count
      ? [
          html`${number(run.step)}<small>${ofBudget(run)} ${run.unit}</small>`,
          ...[run.progress.niches, run.progress.qd_score].map((value) => number(value)),
          html`${number(run.progress.best)}${run.evidence.unverified && html` <span class="tag bad">unverified</span>`}`,
          duration(run.spend.seconds),
          run.spend.dollars > 0 ? dollars(run.spend.dollars) : "–",
        ]
      : Array(6).fill("")),
  ];
  return html`
    <header><img src="icon.svg" alt="Ulmus" width="22" height="22" /><h1>Runs</h1></header>
    <main class="page"><${Answered} answer=${answer}>${(runs) => html`<section class="card overview">
      <${Table} head=${["Run", "Task", "State", "Progress", "Niches", "QD score", "Best", "Time", "Spent"]} numbers=${[3, 4, 5, 6, 7, 8]} rows=${runs.map(row)} />
    </section>`}<//></main>`;
}
