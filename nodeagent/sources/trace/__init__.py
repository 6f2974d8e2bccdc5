"""Traces of packets through Open vSwitch, and the records of OVN that explain them."""
