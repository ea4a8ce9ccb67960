# yaml-language-server: $schema=.reconciler/schemas/settings.json
platformPaths: ["platform/**"]  # quota counts only here, so no team can grant itself more
ignore: [/archive/, .gitlab-ci.yml, .pre-commit-config.yaml]  # `reconciler archive` fills archive/
