"""GitHub and GitLab: the comment on a pull or merge request, and the push webhook."""
