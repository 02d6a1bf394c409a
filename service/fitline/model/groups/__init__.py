"""What follows from the section `groups`: verdicts, answers, and its reduced forms."""
