"""The rules that a schema cannot express. The webhook answers 403 with each field that breaks one."""
