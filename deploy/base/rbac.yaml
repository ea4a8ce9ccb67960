# What the commands need. The rights are cluster-wide because a Queue may name any namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reconciler
  namespace: reconciler-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reconciler
rules:
  # Workloads. Keep the rule for a kind that is not installed: a refused list is an outage, not an empty list.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, watch, create, patch, delete]}
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [batch.paddlepaddle.org], resources: [paddlejobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, watch, create, patch, delete]}
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [get, list, watch, create, patch, delete]}
  # TrainJobs. Their runtimes give their pods, and their CRD tells which form of patches the operator takes.
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes], verbs: [list, watch]}
  - {apiGroups: [trainer.kubeflow.org], resources: [trainjobs/finalizers], verbs: [update]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [trainjobs.trainer.kubeflow.org]
    verbs: [list, watch]
  # Logs, and the copies of their ends that outlive the pods. Only `logs` needs to get one of those.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [get, list, create, delete]}
  # What a job is fitted to.
  - {apiGroups: [""], resources: [nodes, limitranges, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaimtemplates, resourceclaims]
    verbs: [list, watch]
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch, create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  # When to try pods in a dry run again. The dry run itself takes the right to create pods.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [list, watch]
  # What a job brings along.
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, create, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates, resourceclaims], verbs: [get, create, delete]}
  - {apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io], resources: [podgroups], verbs: [get, create, delete]}
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  # Those block their workload's deletion, which some clusters allow only with this.
  - apiGroups: ["", argoproj.io, batch, batch.paddlepaddle.org, batch.volcano.sh, jobset.x-k8s.io, kubeflow.org, ray.io,
                sparkoperator.k8s.io]
    resources: [jobs/finalizers, jobsets/finalizers, mpijobs/finalizers, paddlejobs/finalizers, pods/finalizers,
                pytorchjobs/finalizers, rayjobs/finalizers, sparkapplications/finalizers, tfjobs/finalizers,
                workflows/finalizers, xgboostjobs/finalizers]
    verbs: [update]
  # For queues with blockDrains.
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, delete]}
  # An evicted Job from outside Git can change its flavor only once its start time is cleared.
  - {apiGroups: [batch], resources: [jobs/status], verbs: [patch]}
  # Queues that are mirrored to a back end.
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list, watch]}
  # Jobs that are submitted with kube-queue's annotation.
  - {apiGroups: [scheduling.x-k8s.io], resources: [queueunits], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [queueunits/status], verbs: [patch]}
  - apiGroups: [kubeflow.org]
    resources: [mpijobs/status, paddlejobs/status, pytorchjobs/status, tfjobs/status, xgboostjobs/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reconciler
  namespace: reconciler-system
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch, delete]}
  # With `list`, a repository that has lost its status branch finds its status anchor, whichever release wrote it.
  - {apiGroups: [""], resources: [configmaps], verbs: [list, patch]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reconciler
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconciler}
subjects:
  - {kind: ServiceAccount, name: reconciler, namespace: reconciler-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reconciler
  namespace: reconciler-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reconciler}
subjects:
  - {kind: ServiceAccount, name: reconciler, namespace: reconciler-system}
