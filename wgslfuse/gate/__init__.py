"""Races the plans of a saved run against today's, and decides whether any is slower."""
