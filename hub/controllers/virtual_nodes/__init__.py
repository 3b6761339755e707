"""Shows each worker as a Node of the manager, and the pods that run there as pods of that Node."""
