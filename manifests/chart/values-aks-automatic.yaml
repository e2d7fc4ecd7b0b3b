# For AKS Automatic, whose system nodes take none of your pods: every node that does was launched by Karpenter.
allowKarpenterNodes: true
# Tolerations that could reach the system nodes are refused there.
tolerations: []
