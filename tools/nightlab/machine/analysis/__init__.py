"""From a run's trials to its findings: checks, results, documents, review and verification."""
