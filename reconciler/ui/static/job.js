// While the server still tries remedies for a job, this has the page fetched again, although Git has no news.
"use strict";

site.onRender(() => {
  if (document.querySelector("[data-under-way]")) document.body.dataset.version = "incomplete";
});
