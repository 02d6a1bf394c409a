"""`by`: one model for each group, beside the pooled one."""
