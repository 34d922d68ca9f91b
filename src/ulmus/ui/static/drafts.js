// Texts that a person has typed and not yet sent. They outlive a look at another view, and a reload.

const kept = new Map(); // also of those that are too long for the browser to store

export const drafts = {
  get: (key) => kept.get(key) ?? stored(() => sessionStorage.getItem(key)) ?? null,
  set(key, text) {
    kept.set(key, text);
    stored(() => (sessionStorage.removeItem(key), sessionStorage.setItem(key, text)));
  },
  delete(key) {
    kept.delete(key);
    stored(() => sessionStorage.removeItem(key));
  },
};

function stored(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

addEventListener("beforeunload", (event) => {
  if ([...kept].some(([key, text]) => stored(() => sessionStorage.getItem(key)) !== text)) event.preventDefault();
});
