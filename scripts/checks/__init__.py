"""Checks that take too long for the tests, or need the network."""
