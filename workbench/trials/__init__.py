"""Trials' logs, verdicts and pages. The trials themselves are models of `data_collection`, as in Mole."""
