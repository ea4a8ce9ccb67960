"""GitHub, GitLab, Gitea and Forgejo: the comment on a pull or merge request, and the push webhook."""
