"""The command line, and the checks and measurements that it offers."""
