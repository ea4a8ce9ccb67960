// The timeline: ticks at round times of the reader's zone, the selected row with those in its way, and the keys.
//
// The selection is the address's fragment, so it can be shared and the Back button undoes it.
"use strict";

(() => {
  const HOUR = 3600;
  const STEPS = [0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 168, 336, 672, 2184, 4368].map((hours) => hours * HOUR);
  const TICK_WIDTH = 54;
  const MOST_ARROWS = 20;
  const byId = (id) => document.getElementById(id);
  const cameFrom = [];

  function shape(name, attributes) {
    const element = document.createElementNS(byId("ground").namespaceURI, name);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    return element;
  }

  // Counts by the calendar and not in seconds, since a day with a change of the clocks is longer or shorter.
  function roundTimes(start, end, step) {
    const first = new Date(start * 1000);
    const toMonday = step >= 168 * HOUR ? (first.getDay() + 6) % 7 : 0;
    const times = new Set();
    for (let seconds = 0; ; seconds += step) {
      const time = new Date(first.getFullYear(), first.getMonth(), first.getDate() - toMonday, 0, 0, seconds) / 1000;
      if (time >= end) return times;
      if (time > start) times.add(time);
    }
  }

  function drawTicks() {
    const [start, now, end] = ["start", "now", "end"].map((key) => Number(byId("chart").dataset[key]));
    const secondsPerPixel = (end - start) / byId("ground").getBoundingClientRect().width;
    const step = STEPS.find((each) => each >= TICK_WIDTH * secondsPerPixel) ?? STEPS.at(-1);
    byId("ticks").replaceChildren();
    byId("grid").replaceChildren();
    for (const time of roundTimes(start, end, step)) {
      const date = new Date(time * 1000);
      const x = `${(100 * (time - start)) / (end - start)}%`;
      const isDay = step >= 24 * HOUR || date.getHours() + date.getMinutes() === 0;
      const kind = isDay && step < 24 * HOUR ? "day" : "";
      byId("grid").append(shape("line", { x1: x, x2: x, y2: "100%", class: kind }));
      if (Math.abs(time - now) < 42 * secondsPerPixel || Math.min(time - start, end - time) < 8 * secondsPerPixel) continue;
      const label = byId("ticks").appendChild(shape("text", { x, y: 20, class: kind }));
      label.textContent = site.timeText(date, isDay ? "date" : "clock");
    }
  }

  const blockersOf = (row) => (row?.dataset.blockers ?? "").split(" ").map(byId).filter(Boolean);
  const selectedRow = () => document.querySelector(".row.selected");

  // The bars of these kinds on a row, in the chart's pixels.
  function barsOn(row, kinds) {
    const origin = byId("arrows").getBoundingClientRect();
    return [...row.querySelectorAll(`.pick :is(${kinds})`)].map((bar) => bar.getBoundingClientRect()).map((box) => ({
      left: box.left - origin.left,
      right: box.right - origin.left,
      y: box.top + box.height / 2 - origin.top,
    }));
  }

  // Joins the end of each job that is in the way to the expected start. None is drawn from one that still runs then.
  function drawArrows(row) {
    byId("arrows").replaceChildren();
    const [own] = row && !row.querySelector(".may-run") ? barsOn(row, ".expected") : [];
    if (!own) return;
    const to = { x: own.left, y: own.y };
    const before = blockersOf(row).map((each) => barsOn(each, ".may-run, .expected").findLast((bar) => bar.left < to.x));
    const ends = before.filter(Boolean).map((bar) => ({ x: bar.right, y: bar.y }));
    for (const from of ends.filter((each) => each.x <= to.x + 3).slice(-MOST_ARROWS)) {
      const bend = Math.min(6, Math.max(0, to.x - from.x));
      const turn = `H${to.x - bend}q${bend} 0 ${bend} ${Math.sign(to.y - from.y) * bend}`;
      byId("arrows").append(
        shape("path", { d: `M${from.x} ${from.y}${turn}V${to.y}` }),
        shape("circle", { cx: from.x, cy: from.y, r: 2.5 }),
        shape("circle", { cx: to.x, cy: to.y, r: 4 }),
      );
    }
  }

  function showSelection() {
    const target = byId(location.hash.slice(1));
    if (!byId("chart").matches(".of-job")) {
      selectedRow()?.classList.remove("selected");
      if (target?.matches(".row")) target.classList.add("selected");
    }
    const row = selectedRow();
    for (const each of document.querySelectorAll(".blocker")) each.classList.remove("blocker");
    for (const each of blockersOf(row)) if (each !== row) each.classList.add("blocker");
    for (const link of document.querySelectorAll("a.span")) link.hash = row?.id ?? "";
    drawArrows(row);
  }

  function render() {
    if (!byId("chart")) return;
    if (byId("keys")) byId("keys").hidden = byId("chart").matches(".of-job");
    drawTicks();
    showSelection();
  }

  // A job that has no row here has a timeline of its own, unless it ended long ago.
  async function findElsewhere({ mayLeave }) {
    const anchor = location.hash.slice(1);
    const [, namespace, name] = anchor.match(/^job\.([a-z0-9_-]+)\.([a-z0-9_-]+)$/) ?? [];
    if (!name || byId(anchor)) {
      byId("not-drawn").hidden = true;
      return;
    }
    const group = document.querySelector(`.group[id$=".${anchor}"]`);
    if (group) return select(group, { isStep: true });
    const known = await fetch(site.url("timeline/jobs.json")).then((answer) => answer.json()).catch(() => []);
    if (location.hash !== `#${anchor}`) return;
    const url = site.url(`${known.includes(anchor) ? "timeline/" : ""}job/${namespace}/${name}.html`);
    if (mayLeave && known.includes(anchor)) return location.replace(url);
    byId("not-drawn").querySelector("a").href = url;
    byId("not-drawn").hidden = false;
  }

  // Selects a row, or none, and scrolls only as far as it takes to see it.
  function select(row, { isStep = false } = {}) {
    const focused = (row ?? selectedRow())?.querySelector(".pick");
    history[isStep ? "replaceState" : "pushState"](null, "", row ? `#${row.id}` : location.pathname + location.search);
    byId("not-drawn").hidden = true;
    showSelection();
    focused?.focus({ preventScroll: true });
    if (!row) return;
    focused.scrollIntoView({ block: "nearest" });
    const hidden = focused.getBoundingClientRect().bottom + 8 - row.querySelector(".details").getBoundingClientRect().top;
    if (hidden > 0) scrollBy(0, hidden);
  }

  document.addEventListener("click", (event) => {
    const link = event.target.closest?.('#chart a[href^="#"]');
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const row = byId(link.hash.slice(1));
    select(row === selectedRow() ? null : row);
  });

  document.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || !byId("chart")?.matches(":not(.of-job)")) return;
    if (event.key === "Escape" && selectedRow()) return select(null);
    const row = event.target.closest?.(".pick")?.parentElement;
    if (!row) return;
    const rows = [...document.querySelectorAll(".row")];
    let next;
    if (event.key === "ArrowDown") next = rows[rows.indexOf(row) + 1];
    if (event.key === "ArrowUp") next = rows[rows.indexOf(row) - 1];
    if (event.key === "ArrowRight") next = byId(cameFrom.pop() ?? "");
    if (event.key === "ArrowLeft") {
      [next] = blockersOf(row);
      if (next) cameFrom.push(row.id);
    }
    if (!next) return;
    event.preventDefault();
    select(next, { isStep: event.key === "ArrowDown" || event.key === "ArrowUp" });
  });

  addEventListener("hashchange", () => {
    render();
    findElsewhere({ mayLeave: true });
  });
  document.addEventListener("site:updated", () => findElsewhere({ mayLeave: false }));
  addEventListener("resize", render);
  // An update leaves the selected row's details open, and so keeps the focus that is in them.
  document.addEventListener("site:updating", (event) => {
    event.detail.getElementById(selectedRow()?.id ?? "")?.classList.add("selected");
  });
  document.documentElement.classList.add("scripted");
  site.onRender(render);
  // Whoever has chosen a span wants to see that, even if it has no row for the job.
  findElsewhere({ mayLeave: !location.pathname.includes("/span/") });
})();
