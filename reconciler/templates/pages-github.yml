name: pages

# The site shows what the status branch shows: the names of jobs, users and nodes, messages, results and costs.
# It can be public even if this repository is private. Check Settings > Pages before the first run.
on:
  # The status branch holds no workflow, so a push to it starts none. This runs every hour, and by hand.
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: pages
  cancel-in-progress: false

jobs:
  export:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      # The export fetches the last commit of the status branch, with the credentials that this leaves.
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install reconciler
        env:
          RECONCILER_INSTALL: ${{ vars.RECONCILER_INSTALL }}
        # -I keeps Python from importing the repository's files.
        run: |
          : "${RECONCILER_INSTALL:?Set this repository variable to the URL that pip installs reconciler from.}"
          python -I -m pip install --quiet -- "$RECONCILER_INSTALL"
      - name: Export
        run: |
          reconciler ui . --out "$RUNNER_TEMP/site"
      - uses: actions/upload-pages-artifact@v4
        with:
          path: ${{ runner.temp }}/site

  # Only this job may publish, and it runs nothing that pip has installed.
  deploy:
    needs: export
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
