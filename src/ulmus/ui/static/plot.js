// The movable map: panning, zooming, pointing and the keyboard. `paint.js` draws it.

import { geometry, nearestToward, paint, shading } from "./paint.js";
import { useInks, useSize } from "./parts.js";
import { usePictures } from "./pictures.js";
import { digitsFor, html, measured, number } from "./text.js";
import { scaleLinear, select, zoom as zooming, zoomIdentity } from "./vendor/d3.js";
import { useLayoutEffect, useMemo, useRef, useState } from "./vendor/preact.js";

const CLOSEST = 2000;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

/** `zoom` is "scale,x,y", of the centre, so that a link shows the same place in any window. It shares its colours with the map `beside`. */
export function Plot({ run, map, beside, byRank, chosen, zoom, onPick, onZoom }) {
  const frame = useRef(), canvas = useRef(), marks = useRef({ at: () => null }), latest = useRef();
  const { width, height } = useSize(frame), inks = useInks();
  const [transform, setTransform] = useState(zoomIdentity), [hover, setHover] = useState(null);
  const [pictures, arrivals] = usePictures(run);
  const shapes = useMemo(() => geometry(map), [map]);
  const shade = useMemo(() => shading(beside ? [map, beside] : [map], { byRank, minimize: run.minimize }), [map, beside, byRank]);
  const x = transform.rescaleX(scaleLinear([0, 1], [0, width])), y = transform.rescaleY(scaleLinear([0, 1], [height, 0]));
  const place = chosen && map.places.find((place) => place.elites.some(([id]) => id === chosen.id));
  const behaviour = useMemo(() => zooming().scaleExtent([1, CLOSEST]).clickDistance(4), []);
  const move = (method, ...values) => behaviour[method](select(frame.current), ...values);
  const moved = ({ k, x, y }) => onZoom?.(k > 1 ? [k, (width / 2 - x) / k / width, (height / 2 - y) / k / height].map((n) => +n.toPrecision(5)).join() : null);
  latest.current = moved;

  useLayoutEffect(() => {
    // One finger scrolls the page, until the map is zoomed.
    const takes = (event) => !event.button && (event.type !== "touchstart" || event.touches.length > 1 || frame.current.__zoom.k > 1);
    behaviour.filter(takes).on("zoom", (event) => setTransform(event.transform));
    behaviour.on("end", (event) => event.sourceEvent && latest.current(event.transform));
    select(frame.current).call(behaviour);
  }, []);
  useLayoutEffect(() => {
    if (!width) return;
    const [k, across, down] = /^[\d.e-]+(,[\d.e-]+){2}$/.test(zoom) && !zoom.split(",").some(isNaN) ? zoom.split(",").map(Number) : [1, 0.5, 0.5];
    behaviour.translateExtent([[0, 0], [width, height]]);
    move("scaleTo", k);
    move("translateTo", across * width, down * height);
  }, [zoom, width, height]);
  useLayoutEffect(pictures.hurry, [transform, map.across.name, map.up.name, map.shape, chosen?.id, hover]);
  useLayoutEffect(() => {
    if (!width) return;
    pictures.clear();
    marks.current = paint(canvas.current, { run, map, shapes, shade, x, y, width, height, inks, chosen, place, pictures });
  }, [map, shade, transform, width, height, inks.ink, chosen, arrivals, `${run.favoured} ${run.banned}`]);

  const by = (method, ...values) => {
    move(method, ...values);
    moved(frame.current.__zoom);
  };
  function onKeyDown(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const arrow = ARROWS[event.key], factor = { "+": 1.6, "=": 1.6, "-": 1 / 1.6, 0: 1 / CLOSEST }[event.key];
    if (factor) by("scaleBy", factor, place && [x(place.x), y(place.y)]);
    else if (arrow && event.shiftKey) by("translateBy", (-60 * arrow[0]) / transform.k, (60 * arrow[1]) / transform.k);
    else if (arrow && map.places.length) {
      const next = place ? nearestToward(map.places, place, arrow) : map.places[0];
      if (x(next.x) < 0 || x(next.x) > width || y(next.y) < 0 || y(next.y) > height) by("translateTo", next.x * width, (1 - next.y) * height);
      onPick(next.elites[0][0], true);
    } else if (event.key === "Enter") document.querySelector("aside h2")?.focus();
    else return;
    event.preventDefault();
  }
  const under = (event) => marks.current.at(event.offsetX, event.offsetY);
  const onClick = (event) => under(event) && onPick(under(event).elites[0][0], false);
  const onMouseMove = (event) => under(event)?.elites[0][0] !== hover?.elites[0][0] && setHover(under(event));

  return html`
    <div class="plot ${map.up.name || map.shape === "components" ? "" : "flat"}">
      <div class="name up">${map.up.name}</div>
      <${Ticks} axis=${map.up} scale=${y} length=${height} side="top" />
      <div class="frame ${hover ? "pointing" : ""} ${transform.k > 1 ? "zoomed" : ""}" ref=${frame} tabindex="0" role="application"
        aria-label="The map. Arrows choose an elite, Enter goes to it, plus and minus zoom, and Shift with an arrow pans."
        onKeyDown=${onKeyDown} onClick=${onClick} onMouseMove=${onMouseMove} onMouseLeave=${() => setHover(null)}>
        <canvas ref=${canvas} />
        ${hover && html`<div class="tip" style=${{ left: `${Math.min(Math.max(x(hover.x), 70), width - 70)}px`, top: `${Math.min(Math.max(y(hover.y), 64), height)}px` }}>
          <b>${number(hover.elites[0][1], run.digits)}</b> · individual ${hover.elites[0][0]}${hover.count > 1 && html`<br />and ${number(hover.count - 1)} more here`}
        </div>`}
      </div>
      <${Ticks} axis=${map.across} scale=${x} length=${width} side="left" />
      <div class="name across">${map.across.name}</div>
    </div>
    <div class="key">
      <span class="quiet caption">${map.title}.${map.solved.length > 0 && " ✓ marks a new one that is solved."}</span>
      ${map.places.length > 0 && html`<span class="scale">
        ${number(shade.worst, shade.digits)}<i style=${{ background: `linear-gradient(90deg, ${map.shades})` }} />${number(shade.best, shade.digits)}
        <span class="quiet">fitness${byRank ? ", by rank" : ""}${run.minimize ? ", lower is better" : ""}</span>
      </span>`}
      <span class="zoom">
        <button aria-label="Zoom out" disabled=${transform.k <= 1} onClick=${() => by("scaleBy", 0.5)}>−</button>
        <button aria-label="Zoom in" onClick=${() => by("scaleBy", 2, place && [x(place.x), y(place.y)])}>+</button>
      </span>
    </div>
    ${place?.count > 1 && html`<p class="sharing"><span class="quiet">${number(place.count)} elites are here:</span>
      ${place.elites.map(([id, fitness]) => html`<button key=${id} aria-pressed=${id === chosen.id} onClick=${() => onPick(id, false)}>${id} <small>${number(fitness, digitsFor(place.elites.map(([, fitness]) => fitness), 3))}</small></button>`)}
    </p>`}`;
}

function Ticks({ axis, scale, length, side }) {
  const values = scaleLinear([0, 1], [axis.low, axis.high]), room = side === "left" ? 70 : 45;
  const seen = scaleLinear([-0.5, length + 0.5].map((pixel) => values(scale.invert(pixel))), [-0.5, length + 0.5]);
  const ticks = !axis.name ? [] : axis.labels.length ? axis.labels.map((_, at) => at) : seen.ticks(Math.max(2, length / room));
  const widest = side === "left" && axis.labels.length ? `${seen(1) - seen(0) - 2}px` : null;
  return html`<div class="ticks ${side} ${axis.labels.some((label) => label.length > 5) ? "long" : ""}" aria-hidden="true">
    ${ticks.filter((value) => seen(value) > -1 && seen(value) < length + 1).map((value) => html`<span style=${{ [side]: `${seen(value)}px`, maxWidth: widest }}>${axis.labels.length ? measured(value, axis) : number(value, 7)}</span>`)}
  </div>`;
}
