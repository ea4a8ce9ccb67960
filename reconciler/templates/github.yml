name: plan

# No push starts this, so the status branch never does. A fork's run gets a read-only token and no secrets.
on:
  pull_request:
    # A change of base is an edit. Other edits are planned too, as a skipped job counts as a check that passed.
    types: [opened, synchronize, reopened, edited]
  merge_group:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: plan-${{ github.ref }}
  cancel-in-progress: true

jobs:
  plan:
    if: github.event.pull_request.state != 'closed'
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      # The plan fetches what it needs. `fetch-depth: 0` would bring every commit of the status branch.
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install reconciler
        env:
          RECONCILER_INSTALL: ${{ vars.RECONCILER_INSTALL }}
        # -I keeps Python from importing the files under review.
        run: |
          : "${RECONCILER_INSTALL:?Set this repository variable to the URL that pip installs reconciler from.}"
          python -I -m pip install --quiet -- "$RECONCILER_INSTALL"
      - name: Plan
        env:
          BASE: ${{ github.base_ref || github.event.merge_group.base_ref }}
          # A queue's permissions.users must list both. The sender is whoever pushed, edited or reopened.
          AUTHOR: ${{ github.event.pull_request.user.login }}
          SENDER: ${{ github.event.sender.login }}
          GITHUB_TOKEN: ${{ github.token }}
        # A change of quota is also tried on the jobs of the last 30 days.
        # A merge queue has no author, and takes only requests that have passed.
        run: |
          reconciler plan --base "$BASE" --offline --comment --format github \
            ${AUTHOR:+--backtest 30d --actor "$AUTHOR" --actor "${SENDER:-$AUTHOR}"}
