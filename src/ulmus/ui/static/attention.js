// Tracks whether a person is using the page. A page that is merely open does less, to spare the run's processor.

const SPAN = 5000; // milliseconds after the last move

let last = performance.now();
for (const name of ["pointermove", "pointerdown", "keydown", "wheel", "visibilitychange"]) {
  addEventListener(name, () => (last = performance.now()), { capture: true, passive: true });
}

export const isAttended = () => performance.now() - last < SPAN;
