"""One router a file. A route decodes, calls an operation and encodes."""
