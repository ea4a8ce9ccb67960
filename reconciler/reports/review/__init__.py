"""What `plan`, `apply` and `validate` print. `effects` finds the words, and each other module is a format."""
