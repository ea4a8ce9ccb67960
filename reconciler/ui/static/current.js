// Keeps a page current with no reload, and says when it cannot.
//
// It polls state.json. When that names another version, it fetches the page again and changes only the nodes that
// differ, so focus, scroll, typed text and open details stay. An element with `data-keep` is left to its own script.
"use strict";

(() => {
  const MINUTE = 60_000;
  const body = document.body;
  const isExported = "exported" in body.dataset;
  const POLL_EVERY = isExported ? 15_000 : 3000;
  const GIVE_UP_AFTER = 20_000;
  // A server reads Git anew each minute, also when nothing changes. An export is as old as its last run.
  const OLD_AFTER = isExported ? 60 * MINUTE : 5 * MINUTE;
  const FAILURES_TO_TELL = 2;

  let failures = 0;
  let isGone = false;
  let isPolling = false;
  let serverAhead = 0;

  const keyOf = (node) => `${node.nodeName}#${node.id ?? ""}`;

  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    } else if (!old.hasAttribute("data-keep") && !old.isEqualNode(fresh)) {
      morphAttributes(old, fresh);
      morphChildren(old, fresh);
    }
  }

  function morphAttributes(old, fresh) {
    const isReaders = (name) => name === "open" && old.matches("details, dialog");
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !isReaders(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !isReaders(name)) old.setAttribute(name, value);
    }
  }

  // Pairs each new child with the next old one of the same tag and id.
  function morphChildren(old, fresh) {
    const unused = new Map();
    for (const child of [...old.childNodes].reverse()) {
      if (!unused.has(keyOf(child))) unused.set(keyOf(child), []);
      unused.get(keyOf(child)).push(child);
    }
    const children = [...fresh.childNodes].map((child) => {
      const match = unused.get(keyOf(child))?.pop();
      if (match) morph(match, child);
      return match ?? child;
    });
    for (const child of [...unused.values()].flat()) child.remove();
    let next = old.firstChild;
    for (const child of children) {
      if (child === next) next = next.nextSibling;
      else old.insertBefore(child, next);
    }
  }

  function show(fresh) {
    const focused = document.activeElement;
    site.enhance(fresh);
    document.dispatchEvent(new CustomEvent("site:updating", { detail: fresh }));
    document.title = fresh.title;
    morph(body, fresh.body);
    document.dispatchEvent(new CustomEvent("site:updated"));
    // An element loses the focus when it is moved.
    if (focused?.isConnected && document.activeElement === body) focused.focus({ preventScroll: true });
  }

  const get = (url) => fetch(url, { cache: "no-cache", signal: AbortSignal.timeout(GIVE_UP_AFTER) });
  const assetsOf = (page) => [...page.head.querySelectorAll("script, link")].map((each) => each.outerHTML).join();

  async function update() {
    const state = await get(site.url("state.json"));
    if (!state.ok) throw new Error(state.statusText);
    if (!isExported) serverAhead = Date.parse(state.headers.get("Date")) - Date.now() || 0;
    if ((await state.json()).version === body.dataset.version) return;
    const answer = await get(location.href);
    isGone = answer.status === 404;
    if (isGone) return;
    if (!answer.ok) throw new Error(answer.statusText);
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (!fresh.body.dataset.version) throw new Error("a proxy has answered with a page of its own");
    // Another kind of page has come to this address, as with the first records, and it needs its own scripts.
    if (assetsOf(fresh) !== assetsOf(document)) location.reload();
    else show(fresh);
  }

  function staleness() {
    const read = new Date(body.dataset.read);
    const isOld = Date.now() + serverAhead - read > OLD_AFTER;
    const when = site.timeText(read);
    if (failures >= FAILURES_TO_TELL) {
      return ["This data is old: the server does not answer.", `It is as of ${when}. The page keeps trying.`];
    }
    if (isGone) return ["This data is old: the page is no longer on the site.", `It is as of ${when}.`];
    if (!isOld) return null;
    const ago = site.timeText(new Date(read - serverAhead), "relative");
    const cause = isExported ? "This copy was exported" : "The server last read Git";
    return ["This data may be old.", `${cause} ${ago}, at ${when}. Anything that has happened since is not shown.`];
  }

  function tell() {
    const place = document.getElementById("staleness");
    const [heading, text] = staleness() ?? [];
    if (!heading) return place.replaceChildren();
    if (place.textContent === `${heading} ${text}`) return;
    const notice = Object.assign(document.createElement("p"), { className: "notice warn" });
    notice.append(Object.assign(document.createElement("strong"), { textContent: heading }), ` ${text}`);
    place.replaceChildren(notice);
  }

  async function poll() {
    if (isPolling || document.hidden) return;
    isPolling = true;
    try {
      // A page that was opened as a file may fetch nothing.
      if (location.protocol !== "file:") await update();
      failures = 0;
    } catch {
      failures += 1;
    }
    isPolling = false;
    tell();
  }

  setInterval(poll, POLL_EVERY);
  document.addEventListener("visibilitychange", poll);
  document.addEventListener("site:poll", poll);
  if (isExported) tell();
})();
