"""Findings in saved logs, whatever their age and wherever they came from."""
