"""The command line, and running it: processes, backups and the demo."""
