"""Numbers and text for people, shared by the client, the command line and the report."""
