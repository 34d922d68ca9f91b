// POET's family: each environment's life, joined by a line to its parent's, and the transfers of agents.

import { Answered, Id, Table, Thumbnail } from "./parts.js";
import { address, useAnswer } from "./server.js";
import { html, number } from "./text.js";

const TRANSFERS = 200; // the latest, if there are more

/** For each row, the pieces of the lines that run down from a parent to its child: where they are, and their kind. */
function linesOf(pairs) {
  const rows = new Map(pairs.map((pair, row) => [pair.id, row])), lines = pairs.map(() => []);
  pairs.forEach(({ parents, born }, row) => {
    const top = rows.get(parents[0]) ?? Infinity;
    for (let at = top; at <= row; at++) lines[at].push([born, at === top ? "leaves" : at === row ? "arrives" : "passes"]);
  });
  return lines;
}

export function Family({ run }) {
  const answer = useAnswer(address("family", { run: run.name }), run.version);
  const share = (iteration) => `${(100 * iteration) / Math.max(1, run.step)}%`;
  function tree({ pairs, transfers }) {
    const lines = linesOf(pairs), arrivals = new Map(pairs.map((pair) => [pair.id, []]));
    for (const move of transfers) arrivals.get(move.target)?.push(move);
    return pairs.map((pair, row) => [
      html`<${Id} id=${pair.id} />`,
      html`<${Id} id=${pair.id}><${Thumbnail} run=${run} id=${pair.id} /><span class="caption">${pair.note || (!run.small && `Environment ${pair.id}`)}</span><//>`,
      html`<span class="kin">${number(pair.fitness, 3)} ${pair.solved ? html`<span class="tag">solved</span>` : !pair.parents.length && html`<span class="quiet">seed</span>`}</span>`,
      html`<div class="life ${pair.solved ? "solved" : ""}" role="img"
        aria-label="${pair.parents.length ? `A child of ${pair.parents[0]}` : "A seed"}, from iteration ${pair.born} to ${pair.retired ?? "now"}">
        ${lines[row].map(([born, kind]) => html`<s class=${kind} style=${{ left: share(born) }} />`)}
        <b style=${{ left: share(pair.born), width: share((pair.retired ?? run.step) - pair.born) }} />
        ${arrivals.get(pair.id).map(({ iteration, source }) => html`<i style=${{ left: share(iteration) }} title="At ${iteration} the agent of ${source} arrives" />`)}
      </div>`,
    ]);
  }
  const moved = ({ iteration, source, target, score, beaten }) =>
    [number(iteration), html`<${Id} id=${source} />`, html`<${Id} id=${target} />`, number(score, 3), number(beaten, 3)];
  return html`<${Answered} answer=${answer}>${(family) => html`
    <section class="card family ${run.suffix === ".rows" ? "terrains" : ""}">
      <p>${family.result}</p>
      <${Table} head=${["Id", "Environment", "Score", `Its life, over ${number(run.step)} iterations`]} rows=${tree(family)} />
      <p class="quiet">A line leads down from a square on the parent to its child. A dot marks the arrival of another pair's agent.</p>
    </section>
    <section class="card transfers">
      <h2>Transfers <small>${family.transfers.length > TRANSFERS ? `the latest ${TRANSFERS} of ` : ""}${number(family.transfers.length)}</small></h2>
      ${family.transfers.length
        ? html`<${Table} head=${["Iteration", "From", "To", "Its score", "The score to beat"]} numbers=${[0, 1, 2, 3, 4]} rows=${family.transfers.slice(-TRANSFERS).reverse().map(moved)} />`
        : html`<p>No agent has yet done better in another pair's environment than that pair's own.</p>`}
    </section>`}<//>`;
}
