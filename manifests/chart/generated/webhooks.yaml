# Generated from shared/webhook-configuration.ts by `npm run generate`. Do not edit.
webhooks:
  - name: aksnodeclasses.aks-karpenter.io
    rules:
      - apiGroups:
          - karpenter.azure.com
        apiVersions:
          - v1beta1
          - v1alpha2
        resources:
          - aksnodeclasses
        operations:
          - CREATE
          - UPDATE
        scope: Cluster
    admissionReviewVersions:
      - v1
    failurePolicy: Ignore
    matchPolicy: Equivalent
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 3
  - name: nodeclaims.aks-karpenter.io
    rules:
      - apiGroups:
          - karpenter.sh
        apiVersions:
          - v1
        resources:
          - nodeclaims
        operations:
          - CREATE
          - UPDATE
        scope: Cluster
    admissionReviewVersions:
      - v1
    failurePolicy: Ignore
    matchPolicy: Equivalent
    reinvocationPolicy: IfNeeded
    sideEffects: None
    timeoutSeconds: 3
    matchConditions:
      - name: created-or-reannotated
        expression: "request.operation == 'CREATE' || (has(object.metadata.annotations) ? object.metadata.annotations : {}) != (has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {})"
