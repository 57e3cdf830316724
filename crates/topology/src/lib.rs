//! Config files and the topology: a node's role, parents and hash ring.
