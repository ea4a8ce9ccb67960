"""`logs`: what a job's containers have printed."""
