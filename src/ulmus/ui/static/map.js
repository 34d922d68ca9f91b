// The map with its controls: the two measures, slices of the others, and the moment.

import { Answered, Choice, Notice } from "./parts.js";
import { Plot } from "./plot.js";
import { go, link, whole } from "./route.js";
import { address, useAnswer } from "./server.js";
import { binName, html, steps } from "./text.js";
import { useEffect, useState } from "./vendor/preact.js";

const SLICES = 8; // measures that get a control
const BINS = 200; // a measure with more gets none
const FRAMES = 60, FRAME = 250; // of a replay, and milliseconds for each

/** The step that the map is shown after, or null for the latest, and its slices. */
export const momentOf = (route) => ({ at: whole(route.get("at")), slice: route.getAll("slice") });

export function MapView({ run, route, chosen, onBest }) {
  const { at, slice: slices } = momentOf(route);
  const view = { shape: route.get("shape"), x: route.get("x"), y: route.get("y"), slice: slices };
  const answer = useAnswer(address("map", { run: run.name, at, ...view }), at == null ? `${run.mapVersion} ${run.best} ${run.progress.best}` : null);
  const best = answer.isOutdated ? null : slices.length ? answer.data?.places[0]?.elites[0] : answer.data?.best;
  useEffect(() => onBest(best && { id: best[0], fitness: best[1], at: answer.data.at }), [String(best), answer.data?.at]);
  if (!answer.data && answer.error) {
    return html`<${Notice} kind="bad">${answer.error} <a href=${link({ shape: null, x: null, y: null, slice: null })}>Show the usual map</a>.<//>`;
  }
  return html`<${Answered} answer=${answer}>${(map) => html`
    <section class="card map">
      <${Controls} run=${run} map=${map} slices=${slices} colour=${route.get("colour")} />
      <${Plot} run=${run} map=${map} chosen=${chosen} zoom=${route.get("zoom")} byRank=${route.get("colour") === "rank"}
        onPick=${(id, replace) => go({ id }, { replace })} onZoom=${(zoom) => go({ zoom }, { replace: true })} />
      <${Timeline} run=${run} at=${at} shown=${map.at} />
    </section>`}<//>`;
}

function Controls({ run, map, slices, colour }) {
  const names = Object.keys(run.measures), shown = { x: map.across.name, y: map.up.name };
  const others = names.filter((name) => name !== shown.x && name !== shown.y && run.measures[name].bins <= BINS);
  const measureOf = (slice) => slice.slice(slice.indexOf(":") + 1);
  const without = (name) => slices.filter((slice) => measureOf(slice) !== name);
  const axis = (own, other, label) => html`<${Choice} label=${label} value=${shown[own]} options=${names.map((name) => [name, name])}
    onChange=${(name) => go({ [own]: name, [other]: name === shown[other] ? shown[own] : shown[other], slice: without(name), zoom: null })} />`;
  const shapes = [
    names.length > 0 && ["cells", "Cells"],
    names.length > 0 && ["points", "Points"],
    (names.length > 2 || run.embedded) && ["components", "Principal components"],
  ].filter(Boolean);
  const slice = (name) => {
    const bins = Array.from({ length: run.measures[name].bins }, (_, bin) => [`${bin}:${name}`, binName(run.measures[name], bin)]);
    return html`<${Choice} key=${name} label=${name} value=${slices.find((slice) => measureOf(slice) === name)} options=${[["", "any"], ...bins]}
      onChange=${(slice) => go({ slice: [...without(name), ...(slice ? [slice] : [])] })} />`;
  };
  return html`<div class="controls">
    ${shapes.length > 1 && html`<${Choice} label="Show" value=${map.shape} options=${shapes} onChange=${(shape) => go({ shape, zoom: null })} />`}
    ${shown.y && axis("y", "x", "Up")} ${shown.y && axis("x", "y", "Across")} ${others.slice(0, SLICES).map(slice)}
    ${run.progress.niches > 2 && html`<${Choice} label="Colour" value=${colour} options=${[["", "fitness"], ["rank", "rank"]]} onChange=${(colour) => go({ colour })} />`}
  </div>`;
}

function Timeline({ run, at, shown }) {
  const [playing, setPlaying] = useState(false);
  const step = Math.min(at ?? run.step, run.step);
  const seek = (to) => go({ at: to < run.step ? to : null }, { replace: true });
  useEffect(() => {
    if (!playing) return;
    const timer = setTimeout(() => (at == null ? setPlaying(false) : seek(step + Math.ceil(run.step / FRAMES))), FRAME);
    return () => clearTimeout(timer);
  }, [playing, at]);
  const play = () => {
    if (!playing && at == null) seek(0);
    setPlaying(!playing);
  };
  return run.step > 0 && html`<div class="timeline">
    <button onClick=${play}>${playing ? "Stop" : "Play"}</button>
    <input type="range" aria-label="The moment, in ${run.unit}" min="0" max=${run.step} value=${step} onInput=${(event) => seek(event.target.valueAsNumber)} />
    <span class="quiet">${shown == null ? "Now" : html`After ${steps(run, shown)} · <a href=${link({ at: null })}>now</a>`}</span>
  </div>`;
}
