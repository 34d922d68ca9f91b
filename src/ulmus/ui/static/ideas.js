// What a run has found: the lines that the page opens with, and the view of all its ideas.

import { Answered, Id, Table } from "./parts.js";
import { link, whole } from "./route.js";
import { address, useAnswer } from "./server.js";
import { Takeaway } from "./takeaway.js";
import { html, number } from "./text.js";
import { useEffect, useState } from "./vendor/preact.js";

const PAGE = 50, LEADING = 3;

/** The task and the result, with the largest steps beside them. Where scores vary, those are the latest. */
export function Found({ run, answer }) {
  function found({ task, result, varies, steps }) {
    const single = steps.filter((step) => step.id != null);
    const leading = varies ? single.slice(-LEADING) : single.filter((step) => step.part).sort((a, b) => b.part - a.part).slice(0, LEADING);
    return html`
      <div>
        ${task && html`<p class="task quiet" title=${task}>${task}</p>`}
        <p class="result"><b>Result:</b> ${result}.</p>
        ${(run.best > 0 || !run.in_repository) && html`<${Takeaway} run=${run} id=${run.best} what="the best" />`}
      </div>
      ${leading.length > 0 && html`<div class="leading">
        ${leading.map((step) => html`<b class="figure">${step.share}</b><a href=${link({ id: step.id })} title=${step.idea}>${step.idea}</a><span class="figure quiet">${step.cost}</span>`)}
        <a href=${link({ view: "ideas" })}>All the steps, and the ideas that failed</a>
      </div>`}`;
  }
  return html`<section class="found" aria-label="What the run has found"><${Answered} answer=${answer}>${found}<//></section>`;
}

const Idea = ({ step }) => html`${step.stated ? step.idea : html`<code>${step.idea}</code>`}
  ${step.id != null && html`<span class="quiet"><${Id} id=${step.id}>Individual ${step.id}<//>: ${step.maker}</span>`}`;

function Steps({ varies, steps, notes }) {
  const share = (step) => html`<div class="share"><b>${step.share}</b><i style=${{ width: `${100 * step.part}%` }} /></div>`;
  const row = (step) => [html`<${Idea} step=${step} />`, ...(varies ? [] : [share(step)]), step.change, step.cost];
  return steps.length > 0 && html`<section class="card ideas">
    <h2>What made the best, in order</h2>
    <${Table} head=${["Idea", ...(varies ? [] : ["Share"]), "Fitness", "Cost"]} numbers=${[1, 2, 3]} rows=${steps.map(row)} />
    ${notes.length > 0 && html`<p class="quiet">${notes.join(" ")}</p>`}
  </section>`;
}

const Spending = ({ spent_on, moves }) => spent_on.length + moves.length > 0 && html`<div class="halves">
  ${spent_on.length > 0 && html`<section class="card">
    <h2>What the model calls went on</h2>
    <${Table} head=${["", "Share", "Cost"]} numbers=${[1, 2]} rows=${spent_on.map(({ what, share, cost }) => [what, share, cost])} />
  </section>`}
  ${moves.length > 0 && html`<section class="card moves">
    <h2>By move</h2>
    <${Table} head=${["Move", "Children", "Valid", "Gains", "Cost"]} numbers=${[1, 2, 3, 4]}
      rows=${moves.map((one) => [one.move, ...[one.children, one.valid, one.gains].map((count) => number(count)), one.cost])} />
    <p class="quiet">A gain is a child that scored better than its parent, which may be luck if scores vary. A repair is compared with its last valid ancestor.</p>
  </section>`}
</div>`;

const Failed = ({ failed, count, skip }) => html`<section class="card ideas">
  <h2>Ideas that failed or lost <small>${count > 0 && `${number(count)}, the latest first`}</small></h2>
  ${count ? html`<${Table} head=${["Idea", "Why", "Cost"]} numbers=${[2]} rows=${failed.map((step) => [html`<${Idea} step=${step} />`, step.why, step.cost])} keys=${failed.map((step) => step.id)} />` : html`<p class="quiet">There is none of a model's.</p>`}
  ${count > PAGE && html`<p class="row">
    ${skip > 0 && html`<a href=${link({ past: skip > PAGE ? skip - PAGE : null })}>← Previous</a>`}
    ${skip + PAGE < count && html`<a href=${link({ past: skip + PAGE })}>Next →</a>`}
    <a href=${link({ view: "individuals" })}>Search them among the individuals</a>
  </p>`}
</section>`;

export function Ideas({ run, route, gain }) {
  const [round, setRound] = useState(0), skip = whole(route.get("past")) ?? 0;
  const answer = useAnswer(address("ideas", { run: run.name, skip, round }), run.version);
  useEffect(() => void (answer.data?.whole === false && setRound(round + 1)), [answer.data]);
  const rest = (data) => (data.whole ? html`<${Spending} ...${data} /><${Failed} ...${data} skip=${skip} />` : html`<p class="pending">Reading the log</p>`);
  return html`${gain.data && html`<${Steps} ...${gain.data} />`}<${Answered} answer=${answer}>${rest}<//>`;
}
