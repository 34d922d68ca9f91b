// Fetching the small pictures of a map, in such a way that drawing them does not slow a live run.

import { isAttended } from "./attention.js";
import { picture } from "./server.js";
import { useEffect, useMemo, useState } from "./vendor/preact.js";

const REST = 80; // unattended, the pause after each picture of a live run is this many times what it took
const GATHER = [120, 5000]; // milliseconds between two paintings, in a hurry and not
const KEPT = 4000;

/** `get` gives a picture that has come, and otherwise queues it. The count rises when there are new ones to paint. */
export function usePictures(run) {
  const [arrivals, setArrivals] = useState(0);
  const pictures = useMemo(() => {
    const known = new Map(), queue = new Set();
    let isLoading = false, rest, gather;
    const inHurry = () => !pictures.live || isAttended();

    function show() {
      gather = null;
      setArrivals((count) => count + 1);
    }

    function next() {
      const [id] = queue, began = performance.now(), image = new Image();
      clearTimeout(rest);
      rest = null;
      if (isLoading || id == null) return;
      isLoading = true;
      image.onload = image.onerror = (event) => {
        known.set(id, event.type === "load" ? image : null);
        if (known.size > KEPT) known.delete(known.keys().next().value);
        queue.delete(id);
        isLoading = false;
        gather ??= setTimeout(show, GATHER[inHurry() ? 0 : 1]);
        rest = setTimeout(next, inHurry() ? 0 : Math.min(3000, REST * (performance.now() - began)));
      };
      image.src = picture(run, id, "small.png");
    }

    return {
      get(id) {
        if (!known.has(id)) queue.add(id);
        if (rest == null) next();
        return known.get(id);
      },
      retry() {
        for (const [id, image] of known) if (!image) known.delete(id);
        show();
      },
      clear: () => queue.clear(),
      hurry() {
        clearTimeout(gather);
        if (gather) gather = setTimeout(show, GATHER[0]);
        next();
      },
      isBusy: () => queue.size > 0,
    };
  }, [run.name, run.epoch, run.pictures.version]);
  pictures.live = run.state === "running";
  useEffect(() => pictures.clear, [pictures]);
  useEffect(pictures.retry, [run.pictures.last]); // the run has drawn more
  return [pictures, arrivals];
}
