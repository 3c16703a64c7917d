"""Evidence: how a policy does on fresh episodes, beside what it must beat."""
