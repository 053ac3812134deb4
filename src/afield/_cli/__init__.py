"""The command line: arguments to calls, and errors to messages."""
