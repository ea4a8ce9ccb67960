"""The importer of Kueue's ClusterQueues, cohorts, ResourceFlavors and Topologies, v1beta1 or v1beta2."""
