// The panel of one individual.

import { Code } from "./code.js";
import { Answered, axisOf, Id, Ids, Maker, Note, Notice, Operator, Outcome, Picture, submitting, Table, Tabs, Thumbnail } from "./parts.js";
import { go, link, whole } from "./route.js";
import { address, picture, useAnswer } from "./server.js";
import { Editable, RecentCommands, Steer } from "./steering.js";
import { digitsFor, duration, html, measured, number, steps } from "./text.js";
import { useEffect, useRef } from "./vendor/preact.js";

const MEASURES = 24;

export function Panel({ run, route, id, answer, moment, mapBest }) {
  const panel = useRef();
  useEffect(() => {
    // In a narrow window the panel is below the view. The keyboard's cursor in the map stays in sight.
    const isBelow = panel.current.getBoundingClientRect().top > innerHeight * 0.7;
    if (id != null && document.querySelector("main a:focus-visible")) panel.current.querySelector("h2")?.focus();
    if (id != null && isBelow && !document.querySelector(".frame:focus-visible")) panel.current.scrollIntoView({ behavior: "smooth" });
  }, [answer.data?.id]);
  return html`<aside class="card" ref=${panel} aria-label="The individual" onKeyDown=${(event) => event.key === "Escape" && !event.target.closest(".editing") && document.querySelector(".frame")?.focus()}>
    <${RecentCommands} run=${run} />
    ${id == null ? html`<${Welcome} run=${run} moment=${moment} best=${mapBest} />` : html`<${Answered} answer=${answer}>${(one) => html`<${Individual} run=${run} route=${route} one=${one} />`}<//>`}
  </aside>`;
}

const when = (run, { at }) => (at == null ? "" : ` after ${steps(run, at)}`);

/** A seed of POET's is meant to be easy, so its score is no record once there is a new environment. */
const bestOf = (run, id) => (run.poet && id >= run.count - run.progress.evaluated ? "best new environment" : "best");

function Welcome({ run, moment, best }) {
  const title = `The ${bestOf(run, best?.id)}${moment.slice.length ? " in this slice" : ""}${(best && when(run, best)) || (moment.slice.length ? "" : " so far")}`;
  const onSubmit = submitting((fields) => go({ id: whole(fields.number.value) }));
  const archive = address("archive.png", { run: run.name, v: run.pictures.archive });
  return html`
    <h2 tabindex="-1">Pick an elite</h2>
    <p class="quiet">Click a place on the map to see what is there, how it was made, and to ask for a change. Scroll to zoom, and drag to pan.</p>
    ${best && html`<a class="best" href=${link({ id: best.id })}><${Thumbnail} run=${run} id=${best.id} /><span><b>${title}</b><br />individual ${best.id}, with ${number(best.fitness, run.digits)}</span></a>`}
    ${run.has_goal && html`<h3>The target</h3><img class="picture" alt="The target" src=${address("goal.svg", { run: run.name, v: run.epoch })} />`}
    ${run.pictures.archive && html`<h3>The archive${moment.at != null && " as it is now"}</h3><a href=${archive} target="_blank"><${Picture} run=${run} class="picture" alt="The archive" src=${archive} /></a>`}
    <form class="row" onSubmit=${onSubmit}>
      <label class="choice"><span>Individual</span><input name="number" type="number" min="0" max=${run.count - 1} required /></label>
      <button>Open</button>
    </form>`;
}

/** Why an individual is not on the map that is shown, if it is not. */
function absence(run, one) {
  if (one.status !== "ok" || !run.has_map) return null;
  if (!one.made) return `It had not been made${when(run, one)}.`;
  const ring = "A dashed ring shows where it falls.";
  if (!one.elite) return one.at == null ? `It is not in the map now, since others do at least as well. ${ring}` : `It was not in the map${when(run, one)}, since others did at least as well. ${ring}`;
  return one.in_slice ? null : `It is an elite, but of another slice. ${ring}`;
}

function Individual({ run, route, one }) {
  const tabs = [["code", "Genome"], one.parents.length > 0 && one.genome && ["difference", "Difference"], one.model && ["prompt", "Prompt"], one.parents.length > 0 && ["ancestors", "Ancestors"]];
  const tab = tabs.some((entry) => entry?.[0] === route.get("tab")) ? route.get("tab") : "code";
  const Content = { code: Editable, difference: Difference, prompt: Calls, ancestors: Ancestors }[tab];
  const tags = [one.best && `the ${bestOf(run, one.id)}${when(run, one)}`, run.has_map && one.elite && one.in_slice && `in the map${when(run, one)}`, one.solved && "solved", one.unverified && "unverified", one.at == null && run.favoured.includes(one.id) && "★ favoured", one.at == null && run.banned.includes(one.id) && "✕ banned"];
  // A film is played anew only when its agent has improved.
  const large = picture({ ...run, step: one.fitness }, one.id, "large.svg");
  return html`
    <div class="heading">
      <h2 tabindex="-1" aria-live="polite">Individual ${one.id} <span class="fitness">${one.status === "ok" && html`<small>fitness </small>`}<${Outcome} one=${one} digits=${Math.max(run.digits, digitsFor([one.fitness, one.parents[0]?.fitness]))} /></span></h2>
      <a class="close" href=${link({ id: null, mate: null })} aria-label="Close">×</a>
    </div>
    <p class="origin">
      ${tags.filter(Boolean).map((tag) => html`<span class="tag">${tag}</span>${" "}`)}
      ${one.parents.length ? html`By <${Operator} name=${one.operator} />${one.model && html` with <span title=${one.model}>${one.model.split("/").at(-1)}</span>`}${one.move && `, as ${one.asked_for}`}${one.trials > 0 && `, in ${number(one.trials)} trial${one.trials > 1 ? "s" : ""}`}, from <${Ids} ids=${one.parents.map((parent) => parent.id)} />` : "A seed"}${one.follows != null && one.follows !== one.parents[0]?.id && html`, following <${Id} id=${one.follows} />`}
    </p>
    ${one.idea && html`<p class="idea"><b>Idea:</b> ${one.idea}</p>`}
    ${one.next_ideas.length > 0 && html`<details><summary>Further ideas that it gave</summary><ul>${one.next_ideas.map((idea) => html`<li class="verbatim">${idea}</li>`)}</ul></details>`}
    ${(one.instruction || (one.status === "ok" && one.note)) && html`<blockquote>${one.instruction || one.note}</blockquote>`}
    ${absence(run, one) && html`<p class="quiet absence">${absence(run, one)}</p>`}
    ${one.measurements.length > 1 && html`<p class="quiet">Its score varies. It was measured ${one.measurements.length} times, from ${number(Math.min(...one.measurements))} to ${number(Math.max(...one.measurements))}; the rest is of the first time.</p>`}
    ${(one.pictured || (run.pictures.version && one.status === "ok")) && html`<${Picture} run=${run} class="picture" alt="Individual ${one.id}" src=${large} />`}
    <dl class="measures">
      ${Object.entries(one.measures).slice(0, MEASURES).map(([name, value]) => html`<div><dt>${name}</dt><dd>${measured(value, axisOf(run, name))}</dd></div>`)}
      ${one.seconds != null && html`<div><dt>Time used</dt><dd>${duration(one.seconds)}</dd></div>`}
      ${one.megabytes > 0 && html`<div><dt>Memory used</dt><dd>${number(one.megabytes, 3)} MB</dd></div>`}
    </dl>
    ${one.feedback && html`<pre class="feedback" tabindex="0" aria-label="Feedback">${one.feedback}</pre>`}
    ${one.status === "ok" && html`<${Steer} run=${run} one=${one} mate=${whole(route.get("mate"))} />`}
    <${Tabs} label="About the individual" name="tab" value=${tab} tabs=${tabs} />
    <${Content} key=${one.id} run=${run} one=${one} />
    ${tab === "code" && one.data && html`<details><summary>Its data</summary><pre tabindex="0">${one.data}</pre></details>`}`;
}

const Difference = ({ run, one }) =>
  one.parents.map((parent) => [parent, digitsFor([parent.fitness, one.fitness])]).map(([parent, digits]) => html`
    <p class="change">From <${Id} id=${parent.id} />: <${Outcome} one=${parent} digits=${digits} /> → <${Outcome} one=${one} digits=${digits} /></p>
    ${parent.genome === one.genome
      ? html`<p class="quiet">The two are the same.</p>`
      : html`<${Code} text=${one.genome} original=${parent.genome} suffix=${run.suffix} label="The difference from ${parent.id}" />`}`);

const Said = ({ title, children }) => html`<h3>${title}</h3><pre tabindex="0" aria-label=${title}>${children}</pre>`;

function Calls({ run, one }) {
  const answer = useAnswer(address(`individuals/${one.id}/calls`, { run: run.name }));
  const call = ({ model, chat, preamble, prompt, form, reply, temperature, max_tokens }) => html`
    ${chat && preamble && html`<${Said} title="Preamble">${preamble}<//>`}
    <${Said} title=${chat ? "Message" : "The text to continue"}>${chat ? prompt : preamble + prompt}<//>
    ${form.length > 0 && html`<details><summary>The form that the reply was held to</summary>
      <pre tabindex="0">${form.map((part) => (part.pattern == null ? part : html`<mark>${part.pattern}</mark>`))}</pre></details>`}
    <${Said} title="Reply">${reply.text}<//>
    <p class="quiet">
      ${model}, at temperature ${temperature}: ${number(reply.prompt_tokens)} tokens in and ${number(reply.tokens)} out, of at most ${number(max_tokens)}.
      ${reply.finish !== "stop" && ` It ended as ${reply.finish}.`}
    </p>`;
  return html`<${Answered} answer=${answer}>${(calls) => (calls.length ? calls.map(call) : html`<${Notice}>No call to the model is logged for it.<//>`)}<//>`;
}

function Ancestors({ run, one }) {
  const answer = useAnswer(address(`individuals/${one.id}/ancestors`, { run: run.name, at: one.at }), run.poet ? run.step : null);
  const row = (one, at, chain) => [
    html`<${Id} id=${one.id} />`,
    one.words ? html`<span class="excerpt">${one.words}</span>` : one.status === "ok" && html`<${Thumbnail} run=${run} id=${one.id} />`,
    html`<${Outcome} one=${one} digits=${Math.max(...[at - 1, at + 1].map((next) => digitsFor([one.fitness, chain[next]?.fitness])))} />`,
    html`<${Maker} one=${one} />${one.parents.length > 1 && html`, also from <${Ids} ids=${one.parents.slice(1)} />`} <${Note} one=${one} />`,
  ];
  return html`<${Answered} answer=${answer}>${(chain) => html`
    <${Table} head=${["Id", "", "Fitness", "Made by"]} rows=${chain.map(row)} />
    ${chain.at(-1).parents.length > 0 && html`<p><${Id} id=${chain.at(-1).id}>Earlier ones<//></p>`}`}<//>`;
}
