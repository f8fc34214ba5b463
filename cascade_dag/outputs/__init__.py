"""Answers read from the store: labels, status, plans and audits. Nothing here spends money."""
