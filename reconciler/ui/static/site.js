// What every page does: times in the reader's zone, and a button beside each command. Pages' scripts use `site`.
"use strict";

const site = (() => {
  const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  const DATE = { month: "short", day: "numeric" };
  const format = (options) => new Intl.DateTimeFormat(undefined, options);
  const FORMATS = {
    clock: format(CLOCK),
    date: format(DATE),
    full: format({ dateStyle: "full", timeStyle: "long" }),
    thisYear: format({ ...DATE, ...CLOCK }),
    otherYear: format({ year: "numeric", ...DATE, ...CLOCK }),
  };
  const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
  const RELATIVE = new Intl.RelativeTimeFormat("en");

  // A date in the reader's zone. The form is "clock", "date", "full", "relative", or none for the day and the time.
  function timeText(date, form) {
    if (form === "relative") {
      const seconds = (date - Date.now()) / 1000;
      const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? UNITS.at(-1);
      return Math.abs(seconds) < 60 ? "now" : RELATIVE.format(Math.round(seconds / size), unit);
    }
    const isThisYear = date.getFullYear() === new Date().getFullYear();
    return (FORMATS[form] ?? (isThisYear ? FORMATS.thisYear : FORMATS.otherYear)).format(date);
  }

  function setText(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  // SVG has no `time` element, so any element may give its instant in `data-time`.
  function showTimes(root, selector = "time[datetime], [data-time]") {
    for (const element of root.querySelectorAll(selector)) {
      const date = new Date(element.dataset.time ?? element.getAttribute("datetime"));
      if (Number.isNaN(date.getTime())) continue;
      setText(element, timeText(date, element.dataset.form));
      if (element.localName === "time") element.title = timeText(date, "full");
    }
  }

  // Does to new content what was done to the page as it loaded.
  function enhance(root) {
    showTimes(root);
    for (const zone of root.querySelectorAll("[data-zone]")) setText(zone, FORMATS.full.resolvedOptions().timeZone);
    for (const command of root.querySelectorAll(".command:not(:has(button))")) {
      const button = command.appendChild(document.createElement("button"));
      button.type = "button";
      button.textContent = "Copy";
      button.setAttribute("aria-live", "polite");
    }
  }

  async function copy(button) {
    const code = button.parentElement.querySelector("code");
    let isCopied = true;
    try {
      await navigator.clipboard.writeText(code.textContent);
    } catch {
      // A page that is served over plain HTTP from another machine has no clipboard API.
      getSelection().selectAllChildren(code);
      isCopied = document.execCommand("copy");
    }
    button.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => { button.textContent = "Copy"; }, 2000);
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest?.(".command button");
    if (button) copy(button);
  });
  setInterval(() => showTimes(document, "[data-form=relative]"), 30_000);
  enhance(document);

  return {
    enhance,
    timeText,
    // The URL of an address of the site.
    url: (address) => new URL(document.body.dataset.root + address, location.href),
    // Calls a function now, and again whenever the page has been brought up to date.
    onRender(action) {
      document.addEventListener("site:updated", action);
      action();
    },
  };
})();
