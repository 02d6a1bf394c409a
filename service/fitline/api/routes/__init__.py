"""One router for each tag in /docs. A route reads, calls an operation or a task, and responds."""
