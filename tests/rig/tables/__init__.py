"""Builders of tables for the tests."""
