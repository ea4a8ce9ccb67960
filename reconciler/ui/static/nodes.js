// Finds a node by a part of its name, on whichever page of the list it is. The text is kept in the address, as `q`.
"use strict";

(() => {
  const MOST = 12;
  let names = null;

  async function find(search) {
    names ??= fetch(site.url("nodes/names.json"), { cache: "no-cache" }).then((answer) => answer.json());
    const all = await names.catch(() => { names = null; });
    const text = search.querySelector("input").value.trim().toLowerCase();
    const found = text && all ? all.filter(([name]) => name.toLowerCase().includes(text)) : [];
    const shown = found.slice(0, MOST).map(([name, address]) =>
      Object.assign(document.createElement("a"), { textContent: name, href: site.url(address) }));
    if (!all) shown.push("The names of the nodes could not be loaded.");
    else if (text && !found.length) shown.push("No node has such a name.");
    else if (found.length > MOST) shown.push(`and ${found.length - MOST} more`);
    search.querySelector(".choices").replaceChildren(...shown);
  }

  document.addEventListener("input", (event) => {
    const search = event.target.closest("#search");
    if (!search) return;
    const url = new URL(location.href);
    if (event.target.value) url.searchParams.set("q", event.target.value);
    else url.searchParams.delete("q");
    history.replaceState(null, "", url);
    find(search);
  });

  site.onRender(() => {
    names = null;
    const search = document.querySelector("#search[hidden]");
    if (!search) return;
    search.hidden = false;
    search.querySelector("input").value = new URLSearchParams(location.search).get("q") ?? "";
    if (search.querySelector("input").value) find(search);
  });
})();
