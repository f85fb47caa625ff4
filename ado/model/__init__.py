"""Specs, jobs, expressions, metrics, profiles and records."""
