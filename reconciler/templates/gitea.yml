name: plan

# No push starts this, so the status branch never does.
on:
  pull_request:
    # A change of base is an edit.
    types: [opened, synchronize, reopened, edited]

concurrency:
  group: plan-${{ github.ref }}
  cancel-in-progress: true

jobs:
  plan:
    if: github.event.pull_request.state != 'closed'
    runs-on: ubuntu-latest
    # The image has Python and Git, so no action has to be fetched from another host.
    container: python:3.11
    steps:
      - name: Install reconciler
        env:
          RECONCILER_INSTALL: ${{ vars.RECONCILER_INSTALL }}
        run: |
          : "${RECONCILER_INSTALL:?Set this repository variable to the URL that pip installs reconciler from.}"
          python -I -m pip install --quiet -- "$RECONCILER_INSTALL"
      - name: Plan
        env:
          BASE: ${{ github.base_ref }}
          # A queue's permissions.users must list both. The sender is whoever pushed, edited or reopened.
          AUTHOR: ${{ github.event.pull_request.user.login }}
          SENDER: ${{ github.event.sender.login }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          FETCH_TOKEN: ${{ github.token }}
          # This one comments. A fork's job has the same identity, so use a secret here if strangers' jobs get to run.
          GITHUB_TOKEN: ${{ github.token }}
        # The plan fetches what else it needs. A whole clone would bring every commit of the status branch.
        # A change of quota is also tried on the jobs of the last 30 days.
        # Gitea 1.25 ignores `concurrency`. A late job fails, so that it neither posts a stale plan nor passes.
        run: |
          login="!f() { echo username=token; echo \"password=\$FETCH_TOKEN\"; }; f"
          git clone --quiet --depth=1 --no-checkout --config "credential.helper=$login" \
            "${GITHUB_SERVER_URL%/}/$GITHUB_REPOSITORY.git" .
          git fetch --quiet --depth=1 origin "$GITHUB_REF"
          git checkout --quiet --detach FETCH_HEAD
          if [ "$(git rev-parse HEAD)" != "$COMMIT" ]; then
            echo "The pull request has a newer commit, which has a job of its own." >&2
            exit 1
          fi
          reconciler plan --base "$BASE" --offline --backtest 30d --comment --actor "$AUTHOR" --actor "$SENDER"
