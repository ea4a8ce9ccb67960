# What `reconciler plan` needs in CI. It can change nothing, but listing pods and workloads shows their env values.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reconciler-plan
  namespace: reconciler-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reconciler-plan
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list]}
  - {apiGroups: [kubeflow.org], resources: [mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs], verbs: [list]}
  - {apiGroups: [batch.paddlepaddle.org], resources: [paddlejobs], verbs: [list]}
  - {apiGroups: [batch.volcano.sh], resources: [jobs], verbs: [list]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [list]}
  - {apiGroups: [sparkoperator.k8s.io], resources: [sparkapplications], verbs: [list]}
  - {apiGroups: [argoproj.io], resources: [workflows], verbs: [list]}
  - {apiGroups: [trainer.kubeflow.org], resources: [clustertrainingruntimes, trainingruntimes, trainjobs], verbs: [list]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [trainjobs.trainer.kubeflow.org]
    verbs: [list]
  - apiGroups: [""]
    resources: [events, limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, resourcequotas]
    verbs: [list]
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaimtemplates, resourceclaims]
    verbs: [list]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [scheduling.volcano.sh], resources: [queues], verbs: [list]}
  - {apiGroups: [scheduling.x-k8s.io], resources: [elasticquotas, queueunits], verbs: [list]}
  - {apiGroups: [bus.volcano.sh], resources: [commands], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reconciler-plan
  namespace: reconciler-system
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reconciler-plan
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reconciler-plan}
subjects:
  - {kind: ServiceAccount, name: reconciler-plan, namespace: reconciler-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reconciler-plan
  namespace: reconciler-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reconciler-plan}
subjects:
  - {kind: ServiceAccount, name: reconciler-plan, namespace: reconciler-system}
