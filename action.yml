name: reconciler plan
description: Says on a pull request which jobs would start, wait or be evicted. Needs no access to the cluster.

inputs:
  path:
    description: The folder of the specs, in the checked-out repository.
    default: .
  base:
    description: The branch or commit to compare with. By default, the base of the pull request or the merge queue.
    default: ""
  backtest:
    description: The period of recorded jobs on which a change of quota is tried, such as 7d. If empty, none is.
    default: 30d
  comment:
    description: Whether to post the plan as a comment, true or false.
    default: "true"
  token:
    description: The token that posts the comment.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false
    - id: install
      name: Install reconciler
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      # Outside GitHub's own runners, this Python finds its library only through LD_LIBRARY_PATH.
      # -I keeps Python from importing the files under review.
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        "$PYTHON" -I -m venv "$RUNNER_TEMP/reconciler"
        "$RUNNER_TEMP/reconciler/bin/python" -I -m pip install --quiet -- "$GITHUB_ACTION_PATH"
    - name: Plan
      shell: bash
      env:
        SPECS: ${{ inputs.path }}
        BASE: ${{ inputs.base || github.base_ref || github.event.merge_group.base_ref }}
        # A queue's permissions.users must list both. The sender is whoever pushed, edited or reopened.
        AUTHOR: ${{ github.event.pull_request.user.login || github.event.issue.user.login }}
        SENDER: ${{ github.event.sender.login }}
        BACKTEST: ${{ inputs.backtest }}
        COMMENT: ${{ inputs.comment }}
        GITHUB_TOKEN: ${{ inputs.token }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.libraries }}
      run: |
        case "$GITHUB_EVENT_NAME" in pull_request_target | issue_comment)
          if [ "$(git -C "$SPECS" rev-parse HEAD)" = "$GITHUB_SHA" ]; then
            echo "::error::On $GITHUB_EVENT_NAME the checkout lacks the pull request's changes. Run on pull_request."
            exit 2
          fi
        esac
        flags=(--offline --format github)
        if [ -n "$BASE" ]; then flags+=("--base=$BASE"); fi
        if [ -n "$BASE" ] && [ -n "$AUTHOR" ]; then flags+=("--actor=$AUTHOR" "--actor=${SENDER:-$AUTHOR}"); fi
        if [ -n "$BASE" ] && [ -n "$BACKTEST" ] && [ "$GITHUB_EVENT_NAME" != merge_group ]; then
          flags+=("--backtest=$BACKTEST")
        fi
        case "$COMMENT" in
          true) flags+=(--comment) ;;
          false) ;;
          *) echo "::error::The input comment must be true or false."; exit 2 ;;
        esac
        "$RUNNER_TEMP/reconciler/bin/reconciler" plan "${flags[@]}" -- "$SPECS"
