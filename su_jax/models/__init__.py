"""The ported networks, and what the attack needs from any network."""
