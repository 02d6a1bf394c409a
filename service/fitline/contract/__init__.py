"""Options and answers, shared by the routes, the command line and the client."""
