"""What ovnkube writes in the databases of OVN and Open vSwitch, and the facts that follow from it. It does no I/O."""
