"""Filling gaps: `gaps` finds them, `tiles` draws them, `practice` checks the hectares, `api` sums up."""
