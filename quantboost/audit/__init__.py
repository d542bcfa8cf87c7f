"""Look-ahead audits."""
