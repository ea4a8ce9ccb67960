// The search form of the list of jobs. The address holds what is asked for, as far as the page's path does not.
"use strict";

(() => {
  const WAIT_FOR_TYPING = 200;
  const INSTANT = /(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)/;
  const FAILURE = location.protocol === "file:"
    ? "A page that is opened as a file cannot search. Serve its folder over HTTP."
    : "The search has failed: the site does not answer, or is being written anew. Press Enter to try again.";
  const form = document.getElementById("search");
  const found = document.getElementById("found");
  const tally = found.querySelector(".tally");
  const selects = () => [...form.querySelectorAll("select")];
  let latest = 0;
  let typing;

  function asked() {
    const query = new URLSearchParams(location.search);
    const position = (name) => (/^\d+$/.test(query.get(name)) ? Number(query.get(name)) : null);
    const text = query.get("q") ?? "";
    const chosen = selects().map((select) => [select, query.get(select.name)?.toLowerCase() ?? select.dataset.own]);
    const words = text.normalize("NFC").toLowerCase().split(/\s+/).filter(Boolean);
    return {
      text,
      chosen,
      words,
      filters: chosen.filter(([, value]) => value).map(([select, value]) => [select.name, value]),
      from: position("from") ?? 0,
      before: position("before"),
      // The list of a page that the server has searched for holds only that search's matches.
      isSearch: words.length > 0 || "searched" in form.dataset || chosen.some(([select, value]) => value !== select.dataset.own),
    };
  }

  // The address of what the form holds, with any further parameters.
  function addressOfForm(more = {}) {
    const changed = selects().filter((select) => select.value !== select.dataset.own);
    const text = form.elements.q.value;
    const query = new URLSearchParams([...(text ? [["q", text]] : []), ...changed.map((each) => [each.name, each.value]), ...Object.entries(more)]);
    return Object.assign(new URL(location.href), { search: query, hash: "" }).href;
  }

  function timeOf(date) {
    return Object.assign(document.createElement("time"), { dateTime: date.toISOString() });
  }

  function filterLink(key, name, value) {
    const link = Object.assign(document.createElement("a"), { textContent: name });
    const option = [...form.elements[key].options].find((each) => each.value === value || each.text === name);
    if (!option) return name;
    link.href = Object.assign(site.url("jobs.html"), { search: new URLSearchParams({ [key]: option.value }) });
    return link;
  }

  function rowOf(entry) {
    const row = document.importNode(found.querySelector("template").content.firstElementChild, true);
    const [job, phase, queue, user, size, since, why] = row.cells;
    Object.assign(job.firstElementChild, { textContent: entry.id, href: site.url(entry.address) });
    Object.assign(job.lastElementChild, { textContent: entry.kind, hidden: !entry.kind });
    Object.assign(phase.firstElementChild, { textContent: entry.phase, className: `phase ${entry.phase.toLowerCase()}` });
    if (entry.queue) queue.append(filterLink("queue", entry.queue, entry.queue));
    if (entry.user) user.append(filterLink("user", entry.user, entry.user.toLowerCase()));
    size.textContent = entry.size;
    if (entry.since) since.append(timeOf(new Date(entry.since * 1000)));
    for (const part of entry.why.split(INSTANT).filter(Boolean)) {
      why.append(INSTANT.test(part) && Date.parse(part) ? timeOf(new Date(part)) : part);
    }
    site.enhance(row);
    return row;
  }

  function tallyOf({ total, isExact, isShort }) {
    const number = total.toLocaleString("en");
    if (isExact) return total === 1 ? "1 match." : `${number} matches.`;
    return `At most ${number} matches.${isShort ? " Not all have been looked at yet: the search goes on with the next page." : ""}`;
  }

  // Rows that are as they were stay, and so keep the focus.
  function showRows(rows) {
    const body = found.querySelector("tbody");
    const focused = body.contains(document.activeElement) ? document.activeElement.href : null;
    if (rows.length === body.rows.length && rows.every((row, at) => row.isEqualNode(body.rows[at]))) return;
    body.replaceChildren(...rows);
    [...body.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
  }

  function show(answer) {
    const { matches = [], previous = null, next = null } = answer ?? {};
    showRows(matches.map(rowOf));
    document.getElementById("matches").hidden = !matches.length;
    document.getElementById("no-match").hidden = !answer || matches.length > 0 || next !== null || previous !== null;
    found.querySelector(".pager").hidden = previous === null && next === null;
    Object.assign(found.querySelector("[rel=prev]"), { hidden: previous === null, href: addressOfForm({ before: previous }) });
    Object.assign(found.querySelector("[rel=next]"), { hidden: next === null, href: addressOfForm({ from: next }) });
  }

  async function render() {
    const query = asked();
    const turn = ++latest;
    if (form.elements.q.value !== query.text) form.elements.q.value = query.text;
    for (const [select, value] of query.chosen) {
      if (![...select.options].some((option) => option.value === value)) select.add(new Option(value, value));
      select.value = value;
    }
    document.getElementById("listed").hidden = query.isSearch;
    found.ariaBusy = String(query.isSearch);
    if (query.isSearch && !tally.textContent) tally.textContent = "Searching…";
    const answer = query.isSearch ? await jobSearch.find(query).catch(() => null) : null;
    if (turn !== latest) return;
    const failure = query.isSearch ? FAILURE : "";
    const text = answer ? tallyOf(answer) : failure;
    if (tally.textContent !== text) tally.textContent = text;
    found.ariaBusy = "false";
    show(answer);
  }

  // Typing replaces the entry in the browser's history, and choosing a filter adds one.
  form.addEventListener("input", (event) => {
    const isTyped = event.target.name === "q";
    history[isTyped ? "replaceState" : "pushState"](null, "", addressOfForm());
    clearTimeout(typing);
    if (isTyped) typing = setTimeout(render, WAIT_FOR_TYPING);
    else render();
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    render();
  });
  addEventListener("popstate", render);
  document.addEventListener("site:updating", () => jobSearch.forget());
  site.onRender(render);
})();
