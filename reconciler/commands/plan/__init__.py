"""`plan`: a review of the specs, or of a change to them."""
