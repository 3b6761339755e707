"""Following the pods of attempts on a worker."""
