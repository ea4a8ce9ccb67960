"""What a status commit holds beside the records: the dashboard, and a redacted snapshot of the clusters."""
