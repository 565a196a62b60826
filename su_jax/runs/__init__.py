"""Attacking whole datasets into run folders that survive being killed."""
