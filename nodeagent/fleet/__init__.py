"""Every node's verdict, gathered from a machine that has only a kubeconfig."""
