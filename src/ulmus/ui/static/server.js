// Requests to the server, and the hooks that poll it.

import { isAttended } from "./attention.js";
import { GONE, RESTARTED, setTrouble } from "./connection.js";
import { link } from "./route.js";
import { useEffect, useRef, useState } from "./vendor/preact.js";

const REST = 10; // a view that is kept up to date rests this many times as long as its answer took
const LONGEST_REST = 5000, RETRY = 1500; // milliseconds
const LIVE = 1000, IDLE = 2000, UNATTENDED = 5000; // milliseconds between two looks at a run

export const address = (path, parameters) => `api/${path}?${link(parameters, new URLSearchParams()).slice(1)}`;

export const picture = (run, id, size) =>
  address(`individuals/${id}/${size}`, { run: run.name, v: size === "large.svg" && run.poet ? `${run.epoch}-${run.step}` : run.epoch, by: run.pictures.version });

/** An error that `isTrouble` is shown once for the whole page, and not where its answer was wanted. */
export async function ask(url, options) {
  const response = await fetch(url, options).catch(() => null);
  const body = await response?.text().catch(() => null);
  const trouble = body == null ? GONE : response.status === 403 && body.includes("token") ? RESTARTED : null;
  setTrouble(trouble);
  if (trouble) throw Object.assign(new Error(trouble), { isTrouble: true });
  if (response.ok) return JSON.parse(body);
  throw new Error(response.headers.get("content-type") === "application/json" ? JSON.parse(body).error : body);
}

export async function send(run, command) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(command) };
  const { name } = await ask(address("commands", { run: run.name }), options);
  run.refresh();
  return name;
}

export async function withdraw(run, name) {
  await ask(address(`commands/${name}`, { run: run.name }), { method: "DELETE" });
  run.refresh();
}

/** A count that rises every so many milliseconds while the page is in sight, and a function that raises it. */
export function useTick(every, unattended = every) {
  const [tick, setTick] = useState(0);
  const refresh = () => setTick((tick) => tick + 1);
  useEffect(() => {
    let waited = 0;
    const timer = setInterval(() => {
      waited += every;
      if (document.hidden || (waited < unattended && !isAttended())) return;
      waited = 0;
      refresh();
    }, every);
    return () => clearInterval(timer);
  }, [every, unattended]);
  return [tick, refresh];
}

/**
 * The latest answer, which is asked for again when the version changes, and until the server answers. One request is in flight at most.
 * While the answer is still that for an earlier address, it `isOutdated`.
 */
export function useAnswer(url, version) {
  const [answer, setAnswer] = useState({});
  const state = useRef({ rested: 0 }).current;

  async function pump() {
    clearTimeout(state.timer);
    if (state.busy || !state.stale || !state.wanted) return;
    if (state.wanted === state.asked && performance.now() < state.rested) {
      state.timer = setTimeout(pump, state.rested - performance.now());
      return;
    }
    const began = performance.now(), asked = state.wanted;
    Object.assign(state, { busy: true, stale: false, asked });
    let rest = RETRY;
    try {
      setAnswer({ data: await ask(asked), url: asked });
      rest = Math.min(LONGEST_REST, REST * (performance.now() - began));
    } catch (error) {
      setAnswer((old) => ({ ...((old.url === asked || error.isTrouble) && old), error: error.isTrouble ? null : error.message }));
      if (error.isTrouble && state.isShown) state.stale = true;
    }
    Object.assign(state, { busy: false, rested: performance.now() + rest });
    pump();
  }

  useEffect(() => {
    Object.assign(state, { wanted: url, stale: true, isShown: true });
    pump();
    return () => void Object.assign(state, { stale: false, isShown: false });
  }, [url, version]);
  return url ? { ...answer, isOutdated: answer.url !== url } : {};
}

/** A run's status, kept up to date while the page is in sight. `version` changes with each new individual. */
export function useRun(name) {
  const [pace, setPace] = useState([IDLE]), [tick, refresh] = useTick(...pace);
  const url = name == null ? null : address("status", { run: name });
  const answer = useAnswer(url, tick);
  const data = answer.url === url ? answer.data : undefined;
  const isBusy = data?.live || data?.state === "starting";
  const isAwaited = data?.commands?.some((command) => command.waiting || (command.breeds && !command.child && !command.refusal));
  useEffect(() => setPace(isBusy ? [LIVE, isAwaited ? LIVE : UNATTENDED] : [IDLE]), [isBusy, isAwaited]);
  if (!data) return { error: answer.error };
  const poet = data.unit === "iterations", base = `${data.epoch} ${data.count > 0}`;
  const versions = { version: `${base} ${data.count} ${data.step}`, mapVersion: `${base} ${poet ? data.step : data.cost?.elites}` };
  return { run: { ...data, ...versions, name, poet, refresh }, error: answer.error };
}
