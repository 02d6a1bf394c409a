"""Bodies into options and rows, answers into bytes, and the tasks between. No HTTP."""
