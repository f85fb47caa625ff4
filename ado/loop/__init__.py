"""Run, audit, judge, compare and reproduce."""
