"""The Reservations in a pass: `windows` looks up their nodes and queues, and `evictions` clears the way for them."""
