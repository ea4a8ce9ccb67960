# RECONCILER_INSTALL: the URL that pip installs reconciler from.
# GITLAB_TOKEN: a token with the api scope and the Reporter role. Mask the variable, and clear "Protect variable", which
# keeps it from merge request pipelines. Without it, the plan is in the job's log only.
reconciler-plan:
  image: python:3.11
  stage: test
  needs: []
  interruptible: true
  timeout: 15m
  # No push to a branch starts this, so the status branch never does.
  # Where this file is included, .gitlab-ci.yml itself needs the same rule under `workflow: rules`.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # The plan fetches what it needs. "0" would bring every commit of the status branch.
    GIT_DEPTH: "1"
  script:
    # The runner passes GitLab's certificates to the job, but does not tell the job's Git of them.
    # -I keeps Python from importing the files under review.
    - |
      : "${RECONCILER_INSTALL:?Set this CI/CD variable to the URL that pip installs reconciler from.}"
      tell_git() {
        if [ -n "$2" ]; then
          n="${GIT_CONFIG_COUNT:-0}"
          export "GIT_CONFIG_KEY_$n=http.$CI_SERVER_URL.$1" "GIT_CONFIG_VALUE_$n=$2" "GIT_CONFIG_COUNT=$((n + 1))"
        fi
      }
      tell_git sslCAInfo "${CI_SERVER_TLS_CA_FILE:-}"
      tell_git sslCert "${CI_SERVER_TLS_CERT_FILE:-}"
      tell_git sslKey "${CI_SERVER_TLS_KEY_FILE:-}"
      python -I -m pip install --quiet -- "$RECONCILER_INSTALL"
    # A fork lacks the status branch, so it reads the project that it is to be merged into.
    # A queue's permissions.users must list whoever started the pipeline, and the author, whom the plan asks GitLab for.
    # A change of quota is also tried on the jobs of the last 30 days.
    # A merge train holds the requests of others too, and takes only those that have passed.
    - |
      if [ "$CI_PROJECT_ID" != "$CI_MERGE_REQUEST_PROJECT_ID" ]; then
        url="$CI_MERGE_REQUEST_PROJECT_URL"
        export RECONCILER_UPSTREAM="${url%%://*}://gitlab-ci-token:$CI_JOB_TOKEN@${url#*://}.git"
      fi
      set -- --backtest 30d --actor "$GITLAB_USER_LOGIN"
      if [ "${CI_MERGE_REQUEST_EVENT_TYPE:-}" = merge_train ]; then set --; fi
      reconciler plan --base "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" --offline --comment "$@"
