# The site shows what the status branch shows: the names of jobs, users and nodes, messages, results and costs.
# It can be public even if this project is private. Check the project's access control for Pages before the first run.
reconciler-pages:
  image: python:3.11
  stage: deploy
  needs: []
  timeout: 30m
  resource_group: reconciler-pages
  # The status branch holds no pipeline, so a push to it starts none. Add a pipeline schedule, or run one by hand.
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "schedule"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $CI_PIPELINE_SOURCE == "web"
  variables:
    # The export fetches the last commit of the status branch. "0" would bring all of them.
    GIT_DEPTH: "1"
  script:
    # The plan's token reaches every job, and this one has no use for it.
    # The runner passes GitLab's certificates to the job, but does not tell the job's Git of them.
    # -I keeps Python from importing the repository's files.
    - |
      : "${RECONCILER_INSTALL:?Set this CI/CD variable to the URL that pip installs reconciler from.}"
      unset GITLAB_TOKEN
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
    # GitLab publishes all of `public`, so none of the repository's own files may stay there.
    - |
      site="$(mktemp -d)/site"
      reconciler ui . --out "$site"
      rm -rf public
      mv "$site" public
  pages: true
  artifacts:
    paths: [public]
    # Otherwise whoever sees the pipeline could download the site, whatever the access control for Pages says.
    access: developer
    expire_in: 1 day
