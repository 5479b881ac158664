"""Everything that imports TVM, behind one interface for Relay and Relax."""
