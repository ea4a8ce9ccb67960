name: pages

# The site shows what the status branch shows: the names of jobs, users and nodes, messages, results and costs.
# This host serves no sites, so it goes to a branch. A server that you point at that branch decides who sees it.
on:
  # The status branch holds no workflow, so a push to it starts none. This runs every hour, and by hand.
  schedule:
    - cron: "17 * * * *"
  workflow_dispatch:

jobs:
  pages:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: write
    # The image has Python and Git, so no action has to be fetched from another host.
    container: python:3.11
    steps:
      - name: Install reconciler
        env:
          RECONCILER_INSTALL: ${{ vars.RECONCILER_INSTALL }}
        run: |
          : "${RECONCILER_INSTALL:?Set this repository variable to the URL that pip installs reconciler from.}"
          python -I -m pip install --quiet -- "$RECONCILER_INSTALL"
      - name: Publish
        env:
          JOB_TOKEN: ${{ github.token }}
        # The branch has one commit, which each run replaces. A branch that anyone else wrote last is left alone.
        run: |
          branch=refs/heads/pages
          author=pages@reconciler.invalid
          login="!f() { echo username=token; echo \"password=\$JOB_TOKEN\"; }; f"
          git clone --quiet --depth=1 --config "credential.helper=$login" \
            "${GITHUB_SERVER_URL%/}/$GITHUB_REPOSITORY.git" .
          last="$(git ls-remote origin "$branch" | cut -f1)"
          if [ -n "$last" ]; then
            git fetch --quiet --depth=1 origin "$branch"
            if [ "$(git log -1 --format=%ae "$last")" != "$author" ]; then
              echo "This workflow did not write $branch. Delete that branch, or name another in the workflow." >&2
              exit 1
            fi
          fi
          work="$(mktemp -d)"
          reconciler ui . --out "$work/site"
          export GIT_INDEX_FILE="$work/index"
          git --work-tree="$work/site" add --all --force
          tree="$(git write-tree)"
          commit="$(git -c user.name=reconciler -c "user.email=$author" commit-tree -m "Publish the pages" "$tree")"
          git push --quiet "--force-with-lease=$branch:$last" origin "$commit:$branch"
