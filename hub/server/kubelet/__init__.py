"""The kubelet of the virtual Nodes: the port at which the manager's API server asks for logs and streams."""
