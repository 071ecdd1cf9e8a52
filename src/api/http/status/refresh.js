// Renews the page in place, since a reload would drop the focus and what is typed in the filter.
const pause = document.currentScript.dataset.seconds * 1000;

async function renew() {
  // Without the user name and password that the address may hold, which fetch refuses.
  const address = location.origin + location.pathname + location.search;
  const response = await fetch(address, { signal: AbortSignal.timeout(pause) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!next.getElementById("clock")) throw new Error("the answer is no status page");
  // Someone is copying a message.
  if (getSelection().toString() && document.activeElement.tagName !== "INPUT") return;

  const [focused, x, y] = [document.activeElement, scrollX, scrollY];
  for (const part of document.querySelectorAll("[data-live]")) {
    const alike = () => [...part.querySelectorAll("a")].filter((link) => link.href === focused.href);
    const place = alike().indexOf(focused);
    part.replaceChildren(...next.getElementById(part.id).childNodes);
    alike()[place]?.focus({ preventScroll: true });
  }
  document.title = next.title;
  if (scrollX !== x || scrollY !== y) scrollTo(x, y);
}

let timer;
async function tick() {
  clearTimeout(timer);
  // Each renewal reads the stores, so a tab that nobody sees makes none.
  if (document.hidden) return;
  document.getElementById("offline").hidden = await renew().then(() => true, () => false);
  clearTimeout(timer);
  timer = setTimeout(tick, pause);
}
timer = setTimeout(tick, pause);
document.addEventListener("visibilitychange", tick);
