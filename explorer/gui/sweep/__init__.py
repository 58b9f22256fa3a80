"""The sweep's window."""
