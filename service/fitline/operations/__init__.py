"""The use cases, with no HTTP in them: the routes and the command line both call these."""
