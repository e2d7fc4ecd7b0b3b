// Each is a here-document, to follow `-f -`.

/** Hash version v2 counted tags and v3 does not, so this class has a different hash in each. */
export const nodeClass = (osDiskSizeGB: number): string => `<<EOF
apiVersion: karpenter.azure.com/v1beta1
kind: AKSNodeClass
metadata: {name: default}
spec:
  imageFamily: Ubuntu
  osDiskSizeGB: ${osDiskSizeGB}
  tags: {team: web}
EOF`;

export const NODE_POOL = `<<EOF
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: web}
spec:
  replicas: 2
  template:
    spec:
      nodeClassRef: {group: karpenter.azure.com, kind: AKSNodeClass, name: default}
      requirements: []
EOF`;
